"""The data profile that each version stores, and the checks of new data against it."""
