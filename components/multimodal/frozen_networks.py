"""The frozen networks, behind one interface: pictures or texts go in, and raw features come out."""

from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from PIL.Image import Image, Resampling
from torch.nn import functional

from modelyard.components.learners.device import device
from modelyard.components.multimodal import encoders
from modelyard.components.multimodal.job import LINEAR, CatalogJob
from modelyard.tables.table import Array


class Network(Protocol):
    def photos(self, pictures: list[Image]) -> Array: ...

    def texts(self, texts: list[str]) -> Array: ...


def load_network(job: CatalogJob) -> Network:
    folder = encoders.folder_of(job)
    return Vgg16(folder) if job.encoder == LINEAR else HubNetwork(job, folder)


def batch_size() -> int:
    """A processor is quickest while a batch fits its cache."""
    return 128 if torch.cuda.is_available() else 8


def _precision() -> torch.dtype:
    """bfloat16 is three times as quick where the hardware has it, and far slower where it is emulated."""
    if torch.cuda.is_available():
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _unit(features: torch.Tensor) -> Array:
    return functional.normalize(features.flatten(1).float()).cpu().numpy()


class HubNetwork:
    def __init__(self, job: CatalogJob, folder: Path) -> None:
        self.job, self.folder, self.reads_text = job, folder, encoders.reads_text(job)
        self.processor = self._loaded("AutoImageProcessor")
        self.model = self._loaded("AutoModel", dtype=_precision(), use_safetensors=True).to(device()).eval()

    @cached_property
    def tokenizer(self) -> Any:
        """It takes two seconds to load, and captions do without it."""
        return self._loaded("AutoTokenizer")

    def _loaded(self, part: str, **options: Any) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            loader = getattr(transformers, part)
            return loader.from_pretrained(self.folder, trust_remote_code=False, local_files_only=True, **options)
        except (OSError, ValueError) as error:
            cause = f"transformers cannot load it as an image model ({str(error).splitlines()[0][:200]})."
            raise self.job.error(
                "encoder", cause, "Name one with safetensors weights and an image processor."
            ) from None

    @torch.inference_mode()
    def photos(self, pictures: list[Image]) -> Array:
        """The pooled vector, then the mean of an early layer, which still knows colours, textures and logos."""
        inputs = self.processor(images=pictures, return_tensors="pt").to(device(), self.model.dtype)
        look = self.model.get_image_features if self.reads_text else self.model
        output = look(**inputs, output_hidden_states=True)
        early = output.hidden_states[len(output.hidden_states) // 4].float()
        # A model that was saved without its pooler would get one with random weights.
        has_own_pooler = self.reads_text or early.ndim == 4
        pooled = output.pooler_output if has_own_pooler else output.last_hidden_state[:, 0]
        return np.hstack([_unit(pooled), _unit(early.mean((2, 3) if early.ndim == 4 else 1))])

    @torch.inference_mode()
    def texts(self, texts: list[str]) -> Array:
        # SigLIP2 learned from lower-case text padded to full length. Without either, its search is little above chance.
        length = self.model.config.text_config.max_position_embeddings
        options = {"padding": "max_length", "max_length": length, "truncation": True, "return_tensors": "pt"}
        inputs = self.tokenizer([text.lower() for text in texts], **options).to(device())
        return _unit(self.model.get_text_features(**inputs).pooler_output)


class Vgg16:
    """The convolutions of VGG16. At 150 pixels they leave 4 × 4 × 512 features."""

    SIDE = 150
    LAYERS_BEFORE_POOLING = (2, 7, 14, 21, 28)
    MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def __init__(self, folder: Path) -> None:
        from safetensors import safe_open

        with safe_open(folder / "model.safetensors", "pt") as file:
            numbers = sorted({int(name.split(".")[1]) for name in file.keys() if name.startswith("features.")})  # noqa: SIM118
            self.layers = {
                n: [file.get_tensor(f"features.{n}.{part}").to(device(), _precision()) for part in ("weight", "bias")]
                for n in numbers
            }

    @torch.inference_mode()
    def photos(self, pictures: list[Image]) -> Array:
        pixels = np.array([picture.resize((self.SIDE, self.SIDE), Resampling.BILINEAR) for picture in pictures])
        maps = torch.from_numpy((pixels / 255 - self.MEAN) / self.SPREAD).permute(0, 3, 1, 2).to(device(), _precision())
        for number, (weight, bias) in self.layers.items():
            maps = functional.conv2d(maps, weight, bias, padding=1).relu_()
            maps = functional.max_pool2d(maps, 2) if number in self.LAYERS_BEFORE_POOLING else maps
        return _unit(maps.float().sqrt())  # The root keeps a few strong responses from drowning the rest.

    def texts(self, texts: list[str]) -> Array:
        raise NotImplementedError("VGG16 has no text side; `encoders.reads_text` says so.")
