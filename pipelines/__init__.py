"""The DAG, and the ways to run it: on KFP, or as a loop in this process."""
