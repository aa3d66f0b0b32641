"""The kinds of job, and the parts that they share. Nothing here knows of KFP or MLflow."""
