"""Feed-forward nets over rank bins: several at once in PyTorch, and their mean as an ONNX graph."""

import itertools
from typing import NamedTuple, Self

import numpy as np
import torch
from onnx import TensorProto, helper
from torch import Tensor

from modelyard.components.features.fitting import is_skewed
from modelyard.components.learners.graph_writer import serialized
from modelyard.tables.table import Array

SAMPLE = 20_000
MOST_RAMPS = 1500
SKEWED_BINS = 6


class Ramps(NamedTuple):
    """A net's inputs. Each rises from 0 to 1 across one bin of one slot, so outliers and units do not matter.

    Slots are filled with their medians and followed by flags for what was missing; `source` points into those.
    """

    medians: Array
    source: Array
    start: Array
    slope: Array
    centre: Array
    gain: Array

    @classmethod
    def fit(cls, matrix: Array, bins: int) -> Self:
        """`bins` of equal numbers of rows. With 1, a slot is just scaled, unless it is skewed."""
        sample = matrix[:SAMPLE]
        missing = np.isnan(sample)
        medians = np.nanmedian(np.where(missing.all(axis=0), 0, sample), axis=0)
        slots = np.concatenate([np.where(missing, medians, sample), missing], axis=1, dtype=np.float32)
        distinct = [np.unique(values) for values in slots.T]
        bins = max(min(bins, 2), min(bins, MOST_RAMPS // max(1, sum(len(values) > 2 for values in distinct))))
        edges = [
            values if len(values) <= bins + 1 else _edges(slot, SKEWED_BINS if bins == 1 and is_skewed(slot) else bins)
            for slot, values in zip(slots.T, distinct, strict=True)
        ]
        edges[0] = edges[0] if len(edges[0]) > 1 else np.append(edges[0], edges[0] + 1)  # A net needs an input.
        counts = np.array([len(slot_edges) - 1 for slot_edges in edges])
        source = np.repeat(np.arange(len(edges)), counts)
        start = np.concatenate([slot_edges[:-1] for slot_edges in edges])
        slope = 1 / np.concatenate([np.diff(slot_edges) for slot_edges in edges]).clip(1e-30)
        centre = ((slots[:, source] - start) * slope).clip(0, 1).mean(axis=0)
        # A slot's many ramps move together, so each counts for less.
        return cls(medians, source, start, slope, centre, (2 / counts[source] ** 0.25).astype(np.float32))


def _edges(values: Array, bins: int) -> Array:
    return np.unique(np.quantile(values, np.linspace(0, 1, bins + 1), method="lower"))


class Nets:
    """`count` nets of one shape, whose weights lie in one flat tensor so that a step updates them all at once."""

    def __init__(self, ramps: Ramps, widths: list[int], count: int, generator: torch.Generator) -> None:
        self.ramps, self.count, self.generator, self.device = ramps, count, generator, generator.device
        self._ramps = [torch.as_tensor(array, device=self.device) for array in ramps]
        self.width = max(widths[:-1], default=1)
        sizes = list(itertools.pairwise([len(ramps.source), *widths]))
        self.shapes = [shape for inputs, outputs in sizes for shape in ((count, inputs, outputs), (count, 1, outputs))]
        self.weights = torch.zeros(sum(map(np.prod, self.shapes)), device=self.device)
        for weight, _ in self.layers(self.weights)[:-1]:  # The last layer starts at zero: at the naive answer.
            weight.uniform_(-1, 1, generator=generator).div_(weight.shape[1] ** 0.5)

    def layers(self, weights: Tensor) -> list[tuple[Tensor, Tensor]]:
        pieces = weights.split([int(np.prod(shape)) for shape in self.shapes])
        shaped = [piece.view(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]
        return list(zip(shaped[::2], shaped[1::2], strict=True))

    def scores(self, weights: Tensor, matrix: Tensor, dropout: float = 0, nets: slice = slice(None)) -> Tensor:
        """(nets, rows, outputs) for the (rows, slots) matrix."""
        medians, source, start, slope, centre, gain = self._ramps
        missing = matrix.isnan()
        slots = torch.cat([torch.where(missing, medians, matrix), missing], dim=1)
        hidden = slots.index_select(1, source).sub_(start).mul_(slope).clamp_(0, 1).sub_(centre).mul_(gain)
        for depth, (weight, bias) in enumerate(self.layers(weights)):
            if depth:
                hidden = hidden.relu_()
            if depth and dropout:
                noise = torch.rand(hidden.shape[1:], generator=self.generator, device=self.device)
                hidden = hidden * noise.gt_(dropout).div_(1 - dropout)
            weight, bias = (weight, bias) if nets == slice(None) else (weight[nets], bias[nets])
            hidden = torch.baddbmm(bias, hidden.expand(len(weight), -1, -1), weight)
        return hidden

    def to_onnx(self, outputs: int) -> bytes:
        """The mean of the nets' first `outputs` scores."""
        ramps = self.ramps
        constants = ramps._asdict() | {"zero": np.array(0, np.float32), "one": np.array(1, np.float32)}
        nodes = [
            helper.make_node("IsNaN", ["matrix"], ["missing"]),
            helper.make_node("Where", ["missing", "medians", "matrix"], ["filled"]),
            helper.make_node("Cast", ["missing"], ["flags"], to=TensorProto.FLOAT),
            helper.make_node("Concat", ["filled", "flags"], ["slots"], axis=1),
            helper.make_node("Gather", ["slots", "source"], ["gathered"], axis=1),
            helper.make_node("Sub", ["gathered", "start"], ["shifted"]),
            helper.make_node("Mul", ["shifted", "slope"], ["sloped"]),
            helper.make_node("Clip", ["sloped", "zero", "one"], ["ramps"]),
            helper.make_node("Sub", ["ramps", "centre"], ["centred"]),
            helper.make_node("Mul", ["centred", "gain"], ["inputs"]),
        ]
        layers, ends = self.layers(self.weights.detach().cpu()), []
        for net in range(self.count):
            name = "inputs"
            for depth, (weight, bias) in enumerate(layers):
                kept = slice(outputs if depth == len(layers) - 1 else None)
                if depth:
                    nodes.append(helper.make_node("Relu", [name], [name := f"{name}.relu"]))
                layer = f"net{net}.layer{depth}"
                constants |= {
                    f"{layer}.weight": weight[net, :, kept].numpy(),
                    f"{layer}.bias": bias[net, 0, kept].numpy(),
                }
                nodes.append(helper.make_node("Gemm", [name, f"{layer}.weight", f"{layer}.bias"], [name := layer]))
            ends.append(name)
        nodes.append(helper.make_node("Mean", ends, ["scores"]))
        return serialized(nodes, constants, len(ramps.medians), outputs)
