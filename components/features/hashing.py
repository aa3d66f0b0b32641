"""Arithmetic on 64-bit hashes. Saved models hold its answers, so they must never change."""

import numpy as np

from modelyard.tables.table import Array


def mixed(values: Array, salt: int = 0) -> Array:
    """SplitMix64's finaliser: every input bit moves every output bit."""
    bits = values.astype(np.uint64) + np.uint64((0x9E3779B97F4A7C15 * (salt + 1)) % 2**64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


def distinct(keys: Array) -> Array:
    """Sorted, as `np.unique` gives them. That hashes integers, which is ten times slower for many."""
    keys = np.sort(keys)
    return np.compress(np.concatenate([[True], keys[1:] != keys[:-1]])[: len(keys)], keys)
