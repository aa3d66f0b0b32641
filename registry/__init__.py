"""MLflow: recording runs, finding models by name, and deciding which one is champion."""
