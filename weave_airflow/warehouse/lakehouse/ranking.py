"""The values at given places in sorted order, without sorting them all."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

# Few enough to sort outright, and to stay in the processor's cache.
_CHUNK = 1 << 16
_BUCKET_BITS = 18


def values_at(values: NDArray[np.float64], places: NDArray[np.int64]) -> NDArray[np.float64]:
    """Exactly `np.sort(values)[places]`, for finite values. Only the buckets that hold a place are sorted."""
    if len(values) <= _CHUNK:
        return np.sort(values)[places]
    middle = np.sort(values[:: len(values) // 100])[50]
    buckets = np.concatenate([_buckets(values[at : at + _CHUNK], middle) for at in range(0, len(values), _CHUNK)])
    sizes = np.bincount(buckets)
    holders = np.searchsorted(sizes.cumsum(), places, side="right")
    is_kept = np.zeros(len(sizes), dtype=bool)
    is_kept[holders] = True
    kept = values.compress(is_kept.take(buckets))
    kept.sort()
    left_out_below = np.where(is_kept, 0, sizes).cumsum()
    found: NDArray[np.float64] = kept[places - left_out_below[holders]]
    return found


def _buckets(values: NDArray[np.float64], middle: float) -> NDArray[np.int32]:
    """A float's leading bits order it at any scale. Measuring from the middle spreads values that lie close."""
    with np.errstate(over="ignore"):
        bits = (values - middle).astype(np.float32).view(np.int32)
    # The bits of negative floats run backwards.
    bits ^= (bits >> 31) & 0x7FFFFFFF
    return (bits >> (32 - _BUCKET_BITS)) + (1 << (_BUCKET_BITS - 1))
