"""Catalogs: image-and-text search, captions and click rates, all from one encoder."""
