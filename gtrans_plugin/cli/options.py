"""Argument types that the commands share."""

import argparse
import math
from collections.abc import Callable
from typing import TypeVar

Number = TypeVar("Number", int, float)


def bounded(parse: Callable[[str], Number], low: float, high: float = math.inf) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        value = parse(text)
        if not (low <= value <= high and math.isfinite(value)):
            limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    return number


count = bounded(int, 1)
