"""LightGBM's and scikit-learn's trees as an ONNX graph."""

from collections.abc import Iterator, Sequence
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
    blocks = model_text.split("\nend of trees")[0].split("\nTree=")[1:]
    for number, block in enumerate(blocks):
        fields = dict(line.split("=", 1) for line in block.splitlines()[1:] if line)
        feature, cut, decision, left, right, leaves = (
            np.array(fields[name].split(), np.float64)
            for name in ("split_feature", "threshold", "decision_type", "left_child", "right_child", "leaf_value")
        )
        splits, none = len(feature), np.full(len(leaves), -1)
        # A negative child names a leaf. Leaves are numbered here after the splits.
        left, right = (np.append(np.where(child < 0, splits - child - 1, child), none) for child in (left, right))
        knows_missing, defaults_left = decision.astype(int) >> 2 == 2, decision.astype(int) & 2 > 0
        yield Tree(
            np.append(feature, none).astype(int),
            np.append(cut, none),
            left.astype(int),
            right.astype(int),
            np.append(np.where(knows_missing, defaults_left, cut >= 0), none * 0),
            np.append(np.zeros(splits), leaves)[:, None],
            number % outputs,
        )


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
    sizes = [len(tree.left) for tree in trees]
    tree_ids = np.repeat(np.arange(len(trees)), sizes)
    node_ids = np.concatenate([np.arange(size) for size in sizes])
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
