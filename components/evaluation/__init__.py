"""Metrics, the paired comparison, and the report page."""
