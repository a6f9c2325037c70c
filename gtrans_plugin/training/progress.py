"""What a run shows as it goes: one bar, and the curves."""

import importlib.util
import logging
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

from ..analysis.plots import figure
from .flags import value_of
from .launch import Training, parse_record

logger = logging.getLogger(__name__)

REDRAW_SECONDS = 60


class Progress:
    """With no time limit, the time left is the least before validation could stop the training.

    Where standard error is no terminal, each validation is a line instead.
    """

    def __init__(self, seconds: float | None, spent: Callable[[], float]) -> None:
        self.seconds, self.spent = seconds, spent
        self.status, self.score = "", ""
        self.earliest_end: float | None = None
        layout = "{percentage:3.0f}%|{bar:15}| {desc}" if seconds else "{desc}"
        self.bar = tqdm(total=seconds, bar_format=layout, disable=None, leave=False, dynamic_ncols=True)

    def say(self, text: str) -> None:
        tqdm.write(text, sys.stdout)
        sys.stdout.flush()

    def show(self, status: str) -> None:
        self.status = status
        self.bar.n = min(self.spent(), self.seconds or math.inf)
        self.bar.set_description_str(self._line())

    def _line(self) -> str:
        end, left = self.seconds or self.earliest_end, ""
        if end is not None:
            left = "at least " * (not self.seconds) + f"{tqdm.format_interval(max(0, end - self.spent()))} left"
        return ", ".join(filter(None, [left, self.status, self.score]))

    def follow(self, training: Training, label: str, curves: Path | None, own_start: Path) -> None:
        """Runs the training, and passes on its warnings but those about `own_start`, which the user did not choose."""
        patience, every = (
            int(value_of(training.flags, flag) or 0) for flag in ("--patience", "--save-interval-updates")
        )
        validations, drawn = training.records("valid"), -math.inf
        first: tuple[float, float] | None = None  # an update, and when it was

        def watch(line: str) -> None:
            nonlocal first, drawn
            if step := parse_record(line, "train_inner"):
                update = step["num_updates"]
                first = first or (update, self.spent())
                if patience > 0 and update > first[0]:
                    best = min(validations, key=lambda one: one["loss"])["num_updates"] if validations else every
                    pace = (self.spent() - first[1]) / (update - first[0])
                    self.earliest_end = self.spent() + pace * (best + patience * every - update)
                self.show(f"{label} update {update:,.0f}")
            elif valid := parse_record(line, "valid"):
                validations.append(valid)
                self.score = _score(valid)
                self.show(f"{label} update {valid['num_updates']:,.0f}")
                if self.bar.disable:
                    print(self._line(), file=sys.stderr, flush=True)
                if curves and time.monotonic() > drawn + REDRAW_SECONDS:
                    draw_curves(training, curves)
                    drawn = time.monotonic()
            elif "| WARNING |" in line and str(own_start) not in line:
                tqdm.write(f"fairseq-train: {line.split(' | ', 3)[-1].strip()}", sys.stderr)

        self.score = _score(validations[-1]) if validations else ""
        self.show(f"{label} starts")
        training.run(watch)
        self.earliest_end = None
        if curves and not draw_curves(training, curves):
            logger.warning("%s needs matplotlib: in the checkout, run pip install '.[plots]'", curves)


def _score(valid: dict[str, float]) -> str:
    return f"validation BLEU {valid['bleu']:.1f}" if "bleu" in valid else f"validation loss {valid['loss']:.2f}"


def draw_curves(training: Training, path: Path) -> bool:
    """The losses and the validation BLEU by update. False without matplotlib."""
    if importlib.util.find_spec("matplotlib") is None:
        return False
    steps, validations = training.records("train_inner"), training.records("valid")
    with figure(path, (10, 4)) as drawn:
        loss, bleu = drawn.subplots(1, 2, sharex=True)
        for axes, records, key, style in (
            (loss, steps, "loss", {"label": "training", "linewidth": 1}),
            (loss, validations, "loss", {"label": "validation", "marker": "o"}),
            (bleu, validations, "bleu", {"color": "C1", "marker": "o"}),
        ):
            axes.plot([one["num_updates"] for one in records], [one.get(key, math.nan) for one in records], **style)
            axes.grid(visible=True, alpha=0.3)
        loss.set(xlabel="update", ylabel="loss (bits per token)")
        bleu.set(xlabel="update", ylabel="validation BLEU (greedy)")
        loss.legend()
    return True
