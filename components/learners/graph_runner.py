"""Run saved ONNX graphs, on every core and without the libraries that trained them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from modelyard.process import cores
from modelyard.tables.table import Array

CHUNK_ROWS = 512


def opened(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Rows are shared out instead, so one row and a batch sum in the same order.
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class Graph:
    """An ONNX graph from the matrix to scores."""

    def __init__(self, content: bytes) -> None:
        self.session = opened(content)

    def __call__(self, matrix: Array) -> Array:
        return np.asarray(self.session.run(None, {"matrix": matrix})[0])


def in_chunks(function: Callable[[Array], Array], matrix: Array) -> Array:
    """`function` of the matrix, a cache-sized piece at a time on every core."""
    if len(matrix) <= CHUNK_ROWS:
        return function(matrix)
    chunks = np.array_split(matrix, cores() * -(-len(matrix) // (CHUNK_ROWS * cores())))
    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate(list(pool.map(function, [chunk for chunk in chunks if len(chunk)])))
