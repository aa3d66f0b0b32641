"""The text side of an encoder that has none: word2vec vectors, and the matrix that maps photos onto them."""

import json
from collections import Counter
from pathlib import Path

import numpy as np

from modelyard.components.multimodal import tokens
from modelyard.components.multimodal.ridge import fit_ridge
from modelyard.components.multimodal.spaces import WORD_LIST, WORDS, WordVectors, unit
from modelyard.errors import UserError
from modelyard.model_format import Files, packed
from modelyard.tables.table import Array

WIDTH = 200
WORDS_TO_SEE = 1_500_000
"""A shop's text is short, so it is read many times over."""
MOST_READ = 100_000


def read_word_vectors(path: Path) -> dict[str, Array]:
    """The first words of a word2vec file, which lists the commonest first. It is binary if its name says .bin."""
    from gensim.models import KeyedVectors

    try:
        read = KeyedVectors.load_word2vec_format(str(path), binary=".bin" in path.suffixes, limit=MOST_READ)
    except (ValueError, EOFError, OSError):
        fix = "Give word2vec's text format or, named .bin, its binary one."
        raise UserError(str(path), "This is not a word2vec file.", fix) from None
    return {"words": np.array(read.index_to_key), "vectors": read.vectors.astype(np.float16)}


def _trained(sentences: list[list[str]], seed: int) -> dict[str, Array]:
    from gensim.models import Word2Vec

    epochs = int(np.clip(WORDS_TO_SEE // max(1, sum(map(len, sentences))), 5, 60))
    # One worker, because several give another result each time.
    options = {"vector_size": WIDTH, "sg": 1, "window": 10, "min_count": 1, "sample": 0, "workers": 1}
    learned = Word2Vec(sentences, epochs=epochs, seed=seed, **options).wv
    return {"words": np.array(learned.index_to_key), "vectors": learned.vectors}


def train_word_space(
    texts: list[str], raw: Array, own_words: list[str], given: dict[str, Array] | None, seed: int
) -> Files:
    sentences = [list(filter(None, map(tokens.stem, tokens.words(text, own_words)))) for text in texts]
    source = given or _trained(sentences, seed)
    keys = map(tokens.stem, source["words"].tolist()) if given else source["words"].tolist()
    rows = {key: row for row, key in reversed(list(enumerate(keys))) if key}
    used = Counter(word for sentence in sentences for word in set(sentence))
    rarity = np.log(1 + len(texts) / np.array([1 + used[word] for word in rows]))
    weighted = (unit(source["vectors"][list(rows.values())].astype(np.float32)) * rarity[:, None]).astype(np.float16)
    uncentred = WordVectors(list(rows), own_words, weighted, np.zeros(weighted.shape[1], np.float32))(texts)
    if not uncentred.any():
        raise UserError("word_vectors", "It has none of the words in the shop's text.", "Give one in that language.")
    centre = uncentred.mean(axis=0)
    ridge = fit_ridge(raw, WordVectors(list(rows), own_words, weighted, centre)(texts))
    arrays = {"weighted": weighted, "centre": centre, "matrix": ridge.matrix, "shift": ridge.shift}
    return {WORDS: packed(arrays), WORD_LIST: json.dumps({"words": list(rows), "own_words": own_words}).encode()}
