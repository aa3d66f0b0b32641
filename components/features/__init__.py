"""From a table to a matrix: column types, splits and encodings."""
