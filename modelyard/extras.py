"""The libraries that only some users need, and the message for when they are missing."""

import importlib.util

from modelyard.errors import UserError

MODULES = {
    "catalog": ("transformers", "sudachipy", "sudachidict_core"),
    "catalog-training": ("tensorflow", "tf2onnx", "gensim"),
    "vertex": ("google.cloud.aiplatform_v1",),
}


def require(extra: str) -> None:
    for module in MODULES[extra]:
        if importlib.util.find_spec(module) is None:
            raise UserError(
                module, "This library is not installed.", f"In modelyard's clone, run: pip install '.[{extra}]'"
            )
