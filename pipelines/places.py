"""Where a pipeline can run."""

from typing import Literal

RunsOn = Literal["local", "vertex", "kubeflow"]
