"""Linker jobs: link records to masters by rules, retrieval, a GRU and a ranker, at a promised precision."""
