"""The script that MLflow runs to load a registered version. It is stored with each version, so nothing is pickled."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel


class ModelyardModel(PythonModel):
    def load_context(self, context: Any) -> None:
        if importlib.util.find_spec("modelyard") is None:
            # In an environment that MLflow built from the version's requirements, the version's own code serves.
            sys.path.append(context.artifacts["code"])
        from modelyard.model import load_folder

        self.model = load_folder(Path(context.artifacts["model"]))

    # MLflow would check inputs against annotations here; the model's saved schema does that.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        import pandas as pd

        is_one_row = isinstance(model_input, dict) and all(
            map(pd.api.types.is_scalar, _unwrapped(model_input).values())
        )
        return self.model.predict(pd.DataFrame([_unwrapped(model_input)] if is_one_row else _unwrapped(model_input)))


def _unwrapped(value: Any) -> Any:
    """MLflow's server hands over JSON values as NumPy arrays, a single value as one without dimensions."""
    if isinstance(value, dict):
        return {name: cell.tolist() if hasattr(cell, "tolist") else cell for name, cell in value.items()}
    return [_unwrapped(row) for row in value] if isinstance(value, list) else value


set_model(ModelyardModel())
