"""The gate: four questions that a version must pass before it becomes champion."""
