"""LightGBM's and scikit-learn's trees as an ONNX graph."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, helper

from modelyard.components.learners.graph_writer import serialized
from modelyard.tables.table import Array


class Tree(NamedTuple):
    """One array entry a node. A leaf has -1 for its children; a row goes left when its value is at most the cut."""

    feature: Array
    cut: Array
    left: Array
    right: Array
    missing_goes_left: Array
    values: Array
    """(nodes, k): what a leaf adds to the outputs from `first_output` on."""
    first_output: int = 0


def booster_trees(model_text: str, outputs: int) -> Iterator[Tree]:
    """The trees in LightGBM's text format, which takes the outputs in turn."""

    def field(name: str) -> Array:
        """Of all trees at once, since a small table can have a hundred thousand tiny ones."""
        return np.array(" ".join(re.findall(rf"\n{name}=(.*)", model_text)).split(), np.float64)

    splits = field("num_leaves").astype(int) - 1
    sizes = 2 * splits + 1
    is_split = _places(sizes) < np.repeat(splits, sizes)  # Leaves are numbered here after the splits.

    def by_node(of_splits: Array, of_leaves: Array | int) -> Array:
        nodes = np.empty(len(is_split), of_splits.dtype)
        nodes[is_split], nodes[~is_split] = of_splits, of_leaves
        return nodes

    def children(name: str) -> Array:
        child = field(name).astype(int)  # A negative one names a leaf.
        return by_node(np.where(child < 0, np.repeat(splits, splits) - child - 1, child), -1)

    cut, decision = field("threshold"), field("decision_type").astype(int)
    knows_missing, defaults_left = decision >> 2 == 2, decision & 2 > 0
    feature, cuts = by_node(field("split_feature").astype(int), -1), by_node(cut, -1)
    left, right = children("left_child"), children("right_child")
    missing_goes_left = by_node(np.where(knows_missing, defaults_left, cut >= 0), 0)
    values = by_node(np.zeros(len(cut)), field("leaf_value"))[:, None]
    for number, own in enumerate(starmap(slice, pairwise([0, *np.cumsum(sizes).tolist()]))):
        yield Tree(
            feature[own], cuts[own], left[own], right[own], missing_goes_left[own], values[own], number % outputs
        )


def _places(sizes: Array) -> Array:
    """Each node's number within its tree."""
    return np.asarray(np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes))


def forest_trees(forest: Any) -> Iterator[Tree]:
    for estimator in forest.estimators_:
        tree = estimator.tree_
        yield Tree(
            tree.feature,
            tree.threshold,
            tree.children_left,
            tree.children_right,
            tree.missing_go_to_left,
            tree.value.reshape(tree.node_count, -1) / len(forest.estimators_),
        )


def walking_cost(trees: Sequence[Tree]) -> float:
    """Microseconds a row, at about three nanoseconds a level."""
    return float(np.log2([len(tree.left) for tree in trees]).sum() * 0.003)


def to_onnx(trees: Sequence[Tree], inputs: int, outputs: int) -> bytes:
    """A graph from the (rows, inputs) matrix to the (rows, outputs) sums of the trees' leaves."""
    return serialized([_summing(trees, "matrix", "scores", outputs)], {}, inputs, outputs)


def _splits_on(tree: Tree, feature: int) -> bool:
    return bool((tree.feature == feature).any())


def chain_cost(trees: Sequence[Tree], inputs: int, positions: int) -> float:
    """A row's later positions take much the same paths as its first, which the processor then foresees."""
    return walking_cost(trees) + walking_cost([tree for tree in trees if _splits_on(tree, inputs)]) * positions * 0.7


def chain_to_onnx(trees: Sequence[Tree], inputs: int, positions: int) -> bytes:
    """For trees whose one further feature is a position: a score for each. Those that ignore it are walked once."""
    none = np.array([-1])
    nothing = Tree(none, none, none, none, none, np.zeros((1, 1)))  # A graph needs at least one tree.
    each, once = ([nothing, *(tree for tree in trees if _splits_on(tree, inputs) == does)] for does in (True, False))
    constants = {
        "padding": np.array([0, 0, 0, 1]),
        "axis": np.array([1]),
        "positions": np.pad(np.arange(positions, dtype=np.float32)[:, None], [(0, 0), (inputs, 0)]),
        "by_pair": np.array([-1, inputs + 1]),
        "by_row": np.array([-1, positions]),
    }
    nodes = [
        helper.make_node("Pad", ["matrix", "padding"], ["padded"]),
        helper.make_node("Unsqueeze", ["padded", "axis"], ["rows"]),
        helper.make_node("Add", ["rows", "positions"], ["stacked"]),
        helper.make_node("Reshape", ["stacked", "by_pair"], ["pairs"]),
        _summing(each, "pairs", "of_pairs", 1),
        helper.make_node("Reshape", ["of_pairs", "by_row"], ["own"]),
        _summing(once, "matrix", "shared", 1),
        helper.make_node("Add", ["own", "shared"], ["scores"]),
    ]
    return serialized(nodes, constants, inputs, positions)


def _summing(trees: Sequence[Tree], source: str, result: str, outputs: int) -> NodeProto:
    *by_node, first_outputs = zip(*trees, strict=True)
    feature, cut, left, right, missing_goes_left, values = map(np.concatenate, by_node)
    sizes = np.array([len(tree.left) for tree in trees])
    tree_ids = np.repeat(np.arange(len(trees)), sizes)
    node_ids = _places(sizes)
    is_leaf = left < 0
    leaf, output = np.nonzero(is_leaf[:, None] & ((values != 0) | (values.shape[1] == 1)))
    node = helper.make_node("TreeEnsembleRegressor", [source], [result], domain="ai.onnx.ml", n_targets=outputs)
    integers = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": node_ids,
        "nodes_featureids": feature.clip(0),
        "nodes_truenodeids": left.clip(0),
        "nodes_falsenodeids": right.clip(0),
        "nodes_missing_value_tracks_true": missing_goes_left.astype(int) * ~is_leaf,
        "target_treeids": tree_ids[leaf],
        "target_nodeids": node_ids[leaf],
        "target_ids": np.repeat(first_outputs, sizes)[leaf] + output,
    }
    # Filled directly: the helper inspects every element, which takes seconds for a large ensemble.
    for name, array in integers.items():
        node.attribute.add(name=name, type="INTS", ints=array.tolist())
    for name, array in {"nodes_values": _rounded_down(cut), "target_weights": values[leaf, output]}.items():
        node.attribute.add(name=name, type="FLOATS", floats=array.tolist())
    node.attribute.add(name="nodes_modes", type="STRINGS", strings=np.where(is_leaf, b"LEAF", b"BRANCH_LEQ").tolist())
    return node


def _rounded_down(cuts: Array) -> Array:
    """The largest 32-bit float at or under each cut, so that every 32-bit input goes the way it did in training."""
    narrow = cuts.clip(-3e38, 3e38).astype(np.float32)
    return np.where(narrow > cuts, np.nextafter(narrow, np.float32(-np.inf)), narrow)
