"""Chooses the weights to deliver, and their length penalty, on the validation set."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..store.checkpoint import read_checkpoint

PENALTIES = (0.6, 1.0, 1.5, 2.0, 3.0)


@dataclass(frozen=True)
class Choice:
    checkpoint: str
    ema: bool
    lenpen: float = 1.0

    def __str__(self) -> str:
        return f"{'the moving average in ' * self.ema}{self.checkpoint}, with length penalty {self.lenpen:g}"


def candidates(save_dir: Path) -> list[Choice]:
    """The last weights and those with the best validation loss, each also averaged. The likeliest winner is first."""
    by_update: dict[int, list[Choice]] = {}
    for name in ("checkpoint_last.pt", "checkpoint_best.pt"):
        if (save_dir / name).is_file():
            state = read_checkpoint(save_dir / name)
            forms = [Choice(name, ema=False), Choice(name, ema=True)][: 1 + ("ema" in state["extra_state"])]
            by_update.setdefault(state["optimizer_history"][-1]["num_updates"], forms)
    return [choice for forms in by_update.values() for choice in forms]


def choose(
    weights: Sequence[Choice], bleu: Callable[[Choice], float], seconds_left: Callable[[], float]
) -> tuple[Choice, dict[Choice, float]]:
    """The best, and every score. It tries the weights, then walks along `PENALTIES` for as long as BLEU rises.

    The first is always scored, and another only if there is time for it.
    """
    scores: dict[Choice, float] = {}
    cost = 0.0

    def is_new_best(choice: Choice) -> bool:
        nonlocal cost
        if scores and seconds_left() < cost:
            return False
        start, record = time.monotonic(), max(scores.values(), default=-1)
        scores[choice] = bleu(choice)
        cost = time.monotonic() - start
        return scores[choice] > record

    for choice in weights:
        is_new_best(choice)
    best = max(scores, key=scores.__getitem__)
    place = PENALTIES.index(best.lenpen)
    for direction in (PENALTIES[place + 1 :], PENALTIES[:place][::-1]):
        for penalty in direction:
            if not is_new_best(replace(best, lenpen=penalty)):
                break
        if max(scores.values()) > scores[best]:
            break
    return max(scores, key=scores.__getitem__), scores


@contextmanager
def quietly() -> Iterator[None]:
    """The translator's warnings name lines and flags that the user of `gtrans train` did not give."""
    logger = logging.getLogger("gtrans_plugin.inference")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
