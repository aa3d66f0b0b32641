"""Quantity jobs: the chance of reaching each threshold, and the range that follows from them."""
