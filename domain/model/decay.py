"""Exponential decay in integers, so that every machine gets the very same figures."""

from math import isqrt
from typing import Final

BITS: Final = 48
ONE: Final = 1 << BITS
"""The fixed-point unit of factors, and of amounts that have been multiplied by one."""

_STEP_BITS = 10
_HALF_LIFE_BITS = 2 * _STEP_BITS  # a half-life has 2^20 steps


def _powers(halvings: int) -> list[int]:
    """The powers of the 2^halvings-th root of one half."""
    root = 1 << 127
    for _ in range(halvings):
        root = isqrt(root << 128)
    powers = [1 << 128]
    for _ in range((1 << _STEP_BITS) - 1):
        powers.append(powers[-1] * root >> 128)
    return [power * ONE >> 128 for power in powers]


_COARSE: Final = _powers(_STEP_BITS)
_FINE: Final = _powers(_HALF_LIFE_BITS)


def remaining(start: int, end: int, half_life: int) -> int:
    """What is left at `end` of `ONE` at `start`.

    Both instants are rounded, and not the time between them, so that no short interval is lost.
    """
    if end <= start:
        return ONE
    if not half_life:
        return 0
    steps = (end << _HALF_LIFE_BITS) // half_life - (start << _HALF_LIFE_BITS) // half_life
    halves, coarse, fine = steps >> _HALF_LIFE_BITS, (steps >> _STEP_BITS) % 1024, steps % 1024
    return _COARSE[coarse] * _FINE[fine] >> BITS >> halves
