"""The trained GRU: its inputs, and its chances for each master."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from modelyard.components.learners.graph_runner import Graph, in_chunks
from modelyard.components.linker.records import category_columns, months, weekday_and_hour
from modelyard.model_format import Files, unpacked
from modelyard.process import one_blas_thread
from modelyard.tables.columns import mapped
from modelyard.tables.table import Array

TOKEN = re.compile(r"[a-z0-9]+|\S")
UNKNOWN, PADDING = 0, 1
TITLE_TOKENS, SUMMARY_TOKENS = 28, 12
LONG_DURATION = 7200
PLAIN_INPUTS = 12 + 7 + 24 + 2


class Inputs(BaseModel):
    tokens: list[str]
    categories: list[list[int]]
    """For each column, the hashes of its known values, sorted."""
    length: int
    window: tuple[float, float]
    """The times at which recency is 0 and 1."""

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: number for number, token in enumerate(self.tokens, 2)}

    def encode(self, records: pl.DataFrame) -> Array:
        """Each row: `length` token ids, an id for each category, then the plain inputs."""
        ids = self._ids

        def token_ids(name: str, most: int) -> list[list[int]]:
            return mapped(records[name], lambda text: [ids.get(token, UNKNOWN) for token in TOKEN.findall(text)[:most]])

        padding = [PADDING] * self.length
        pairs = zip(token_ids("title", TITLE_TOKENS), token_ids("summary", SUMMARY_TOKENS), strict=True)
        blocks = [np.array([(title + summary + padding)[: self.length] for title, summary in pairs], np.float32)]
        first = 1
        for name, known in zip(category_columns(records), self.categories, strict=True):
            values = records[name].to_numpy().astype(np.int64)
            blocks.append(np.where(np.isin(values, known), first + np.searchsorted(known, values), UNKNOWN)[:, None])
            first += len(known)
        start = records["start"].to_numpy()
        weekday, hour = weekday_and_hour(start)
        month = months(start) % 12
        blocks += [part[:, None] // 1 == np.arange(count) for part, count in ((month, 12), (weekday, 7), (hour, 24))]
        recency = np.nan_to_num((start - self.window[0]) / max(self.window[1] - self.window[0], 1), nan=1)
        duration = np.nan_to_num(records["duration"].to_numpy() / LONG_DURATION)
        return np.concatenate([*blocks, np.column_stack([duration, recency]).clip(0, 1)], axis=1, dtype=np.float32)


class Opinion(NamedTuple):
    vectors: Array
    best: Array
    """Each record's likeliest master."""
    chance: Array
    log_total: Array
    """What turns a master's score into the logarithm of its chance."""


class Gru:
    def __init__(self, files: Files) -> None:
        self.inputs, self.graph = Inputs.model_validate_json(files["gru.json"]), Graph(files["gru.onnx"])
        last_layer = unpacked(files["gru.npz"])
        self.masters, self.weights = last_layer["masters"], last_layer["weights"]

    def read(self, records: pl.DataFrame) -> Opinion:
        def score(matrix: Array) -> Array:
            vectors = self.graph(matrix)
            scores = vectors @ self.weights.T
            best = scores.argmax(axis=1)
            top = scores[np.arange(len(best)), best]
            scores -= top[:, None]
            total = np.exp(scores, out=scores).sum(axis=1)
            return np.column_stack([vectors, best, 1 / total, top + np.log(total)])

        with one_blas_thread():  # The chunks already use every core.
            scored = in_chunks(score, self.inputs.encode(records))
        return Opinion(scored[:, :-3], self.masters[scored[:, -3].astype(int)], scored[:, -2], scored[:, -1])

    def scores(self, vectors: Array, masters: Array) -> Array:
        """Of each vector for the master beside it; NaN for one that the GRU was not trained on."""
        rows = np.searchsorted(self.masters, masters).clip(max=len(self.masters) - 1)
        return np.where(self.masters[rows] == masters, np.einsum("ij,ij->i", vectors, self.weights[rows]), np.nan)
