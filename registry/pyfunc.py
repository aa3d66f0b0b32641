"""The script that MLflow runs to load a registered version. It is stored with each version, so nothing is pickled."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


class ModelyardModel(PythonModel):
    def load_context(self, context: Any) -> None:
        if importlib.util.find_spec("modelyard") is None:
            # In an environment that MLflow built from the version's requirements, the version's own code serves.
            sys.path.append(context.artifacts["code"])
        from modelyard.model import load_folder

        self.model = load_folder(Path(context.artifacts["model"]))

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """The version has no MLflow signature, since the model's saved schema reads the input, and more leniently."""
        rows = _unwrapped(model_input)
        is_one_row = isinstance(rows, dict) and all(map(pd.api.types.is_scalar, rows.values()))
        return self.model.predict(pd.DataFrame([rows] if is_one_row else rows))


def _unwrapped(value: Any) -> Any:
    """MLflow's server hands over JSON values as NumPy arrays, a single value as one without dimensions."""
    if isinstance(value, dict):
        return {name: cell.tolist() if hasattr(cell, "tolist") else cell for name, cell in value.items()}
    return [_unwrapped(row) for row in value] if isinstance(value, list) else value


set_model(ModelyardModel())
