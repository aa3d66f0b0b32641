"""A generated shop of coloured shapes, and a tiny untrained image-text model to look at it with."""

import io

import numpy as np
import polars as pl
from PIL import Image, ImageDraw

COLOURS = {"red": (220, 30, 30), "blue": (30, 60, 220), "green": (20, 160, 60), "black": (20, 20, 20)}
TYPES = {"sandals": (4, 22, 28, 28), "tank tops": (10, 2, 22, 18), "bags": (3, 4, 13, 28)}
JAPANESE = {"red": "赤", "blue": "青", "green": "緑", "black": "黒", "sandals": "サンダル"}
JAPANESE |= {"tank tops": "タンクトップ", "bags": "ショルダーバッグ"}
BRANDS = ["Norvik", "Altamar", "Quill & Fern", "Tessaro", "Umbrine"]


def encoded(picture, format="PNG", **options):
    content = io.BytesIO()
    picture.save(content, format, **options)
    return content.getvalue()


def picture(colour, kind, random):
    drawn = Image.new("RGB", (32, 32), "white")
    shade = tuple(np.clip(COLOURS[colour] + random.integers(-20, 20, 3), 0, 255))
    ImageDraw.Draw(drawn).rectangle((TYPES[kind] + random.integers(-1, 2, 4)).tolist(), shade)
    x, y = random.integers(14, 29, 2).tolist()
    ImageDraw.Draw(drawn).rectangle([x, y - 12, x + 2, y - 10], tuple(random.integers(0, 255, 3)))
    return drawn


def products(count=160, seed=0, start=0, japanese=False):
    """A brand cannot be told from a photo. Red things draw three times the clicks."""
    random, rows = np.random.default_rng(seed), []
    for number in range(start, start + count):
        colour, kind, brand = (str(random.choice(list(choices))) for choices in (COLOURS, TYPES, BRANDS))
        shown = int(random.choice([3, 200, 2000]))
        row = {"sku": f"{number:05d}", "photo": encoded(picture(colour, kind, random)), "shown": shown}
        row["clicked"] = random.binomial(shown, 0.06 if colour == "red" else 0.02)
        title = f"{brand} {colour.title()} {kind.title()} ZX-{number + 1000}"
        if japanese:
            colour, kind = JAPANESE[colour], JAPANESE[kind]
            title = f"{brand} {colour}の{kind}"
        rows.append(row | {"title": title, "colour": colour, "type": kind})
    return pl.DataFrame(rows)


def save_encoder(folder, seed=0, reads_text=True):
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    torch.manual_seed(seed)
    size = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision = size | {"image_size": 32, "patch_size": 8}
    processor = '{"image_processor_type": "SiglipImageProcessor", "size": {"height": 32, "width": 32}}'
    if reads_text:
        words = ["<pad>", "<unk>", *COLOURS, *" ".join(TYPES).split(), *JAPANESE.values()]
        tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        options = {"pad_token": "<pad>", "model_input_names": ["input_ids"]}
        transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **options).save_pretrained(folder)
        text = size | {"vocab_size": len(words), "max_position_embeddings": 12, "bos_token_id": 0, "eos_token_id": 0}
        model = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=vision))
    else:
        model = transformers.ViTModel(transformers.ViTConfig(**vision))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(processor)
    return folder


def catalog_job(encoder, **settings):
    roles = {"id": "sku", "image": "photo", "text": "title", "attributes": ["colour", "type"]}
    return {"kind": "catalog", "encoder": str(encoder), **roles, **settings}
