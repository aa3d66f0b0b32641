"""From a table and a ten-line job file to an evaluated, gated and registered model."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modelyard.components.thresholds.table_report import report
    from modelyard.errors import ServiceError, UserError
    from modelyard.pipelines.in_process import fit
    from modelyard.pipelines.running import run
    from modelyard.registry.champions import history, models, promote, rollback
    from modelyard.registry.editing import add_items, export_edits, import_edits, remove_items, undo_edits
    from modelyard.registry.names import load

__version__ = "0.1.0"
__all__ = ["ServiceError", "UserError", "fit", "history", "load", "models", "promote", "report", "rollback", "run"]
__all__ += ["add_items", "export_edits", "import_edits", "remove_items", "undo_edits"]

# Without these, MLflow sends telemetry and fetches a model catalogue.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")

_HOMES = {
    **dict.fromkeys(["ServiceError", "UserError"], "errors"),
    "fit": "pipelines.in_process",
    **dict.fromkeys(["history", "models", "promote", "rollback"], "registry.champions"),
    **dict.fromkeys(["add_items", "export_edits", "import_edits", "remove_items", "undo_edits"], "registry.editing"),
    "load": "registry.names",
    "report": "components.thresholds.table_report",
    "run": "pipelines.running",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` and prediction do not wait for the training libraries."""
    if name not in _HOMES:
        raise AttributeError(f"module 'modelyard' has no attribute {name!r}")
    return getattr(importlib.import_module(f"modelyard.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
