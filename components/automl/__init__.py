"""AutoML jobs: name a column, and the task, the preprocessing and the models are chosen from the data."""
