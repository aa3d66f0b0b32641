"""Members are saved as ONNX: a stable format without pickle, which predicts without the library that trained it."""

from collections.abc import Mapping, Sequence

from onnx import NodeProto, TensorProto, helper, numpy_helper

from modelyard.tables.table import Array


def serialized(nodes: Sequence[NodeProto], constants: Mapping[str, Array], inputs: int, outputs: int) -> bytes:
    """The graph of `nodes`, from the (rows, inputs) "matrix" to the (rows, outputs) "scores"."""
    graph = helper.make_graph(
        nodes,
        "member",
        [helper.make_tensor_value_info("matrix", TensorProto.FLOAT, [None, inputs])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [None, outputs])],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())
