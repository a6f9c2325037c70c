"""A run's clock, and what it shows as it goes: one bar, and the curves."""

import importlib.util
import math
import sys
import time
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..analysis.plots import figure
from .flags import has_flag, limit_of, value_of
from .launch import Training, parse_record
from .plan import Schedule

REDRAW_SECONDS = 60


def in_minutes(minutes: float) -> str:
    return "1 minute" if minutes == 1 else f"{minutes:g} minutes"


class Clock:
    """Counts a run's time over all its starts, without the work that an interruption lost."""

    def __init__(self, minutes: float | None, started: float) -> None:
        self.limit = minutes and 60 * minutes
        self.started = started
        self.import_seconds = self.spent()  # fairseq-train's imports will take as long

    def spent(self) -> float:
        return time.monotonic() - self.started

    def left(self) -> float:
        return self.limit - self.spent() if self.limit else math.inf

    def count_as_spent(self, seconds: float) -> None:
        self.started -= seconds


class Progress:
    """A bar on standard error. With no time limit, it shows the least time before validation could end the run."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.status, self.score = "", ""
        self.earliest_end: float | None = None
        layout = "{percentage:3.0f}%|{bar:15}| {desc}" if clock.limit else "{desc}"
        self.bar = tqdm(total=clock.limit, bar_format=layout, disable=None, leave=False, dynamic_ncols=True)

    def close(self) -> None:
        self.bar.close()

    def say(self, text: str) -> None:
        tqdm.write(text, sys.stdout)
        sys.stdout.flush()

    def show(self, status: str) -> None:
        self.status = status
        self.bar.n = min(self.clock.spent(), self.clock.limit or math.inf)
        self.bar.set_description_str(self.line())

    def line(self) -> str:
        end, left = self.clock.limit or self.earliest_end, ""
        if end is not None:
            interval = tqdm.format_interval(max(0, end - self.clock.spent()))
            left = f"{interval} left" if self.clock.limit else f"at least {interval} left"
        return ", ".join(filter(None, [left, self.status, self.score]))


class Follower:
    """Shows a training's log as progress. Where standard error is no terminal, each validation is a line.

    It passes on fairseq's warnings, but for those about `own_start`, a checkpoint that the user did not choose.
    """

    def __init__(
        self,
        progress: Progress,
        training: Training,
        label: str,
        curves: Path | None,
        schedule: Schedule,
        own_start: Path,
    ) -> None:
        self.progress, self.training, self.label, self.curves = progress, training, label, curves
        self.every = _count(training, "--save-interval-updates", schedule.validate_every)
        may_end_sooner = has_flag(training.flags, "--max-epoch", "--stop-time-hours")
        self.patience = 0 if may_end_sooner else _count(training, "--patience", schedule.patience)
        self.last_update = limit_of(training.flags, "--max-update")
        self.own_start = own_start
        self.validations = training.records("valid")
        self.first: tuple[float, float] | None = None  # an update, and when it was
        self.drawn = -math.inf
        progress.score = _score(self.validations[-1]) if self.validations else ""
        progress.show(f"{label} starts")

    def read(self, line: str) -> dict[str, float] | None:
        """Takes a line of the log, and returns its numbers if it is a validation's."""
        if valid := parse_record(line, "valid"):
            self._validated(valid)
        elif step := parse_record(line, "train_inner"):
            self._updated(step["num_updates"])
        elif "| WARNING |" in line and str(self.own_start) not in line:
            tqdm.write(f"fairseq-train: {line.split(' | ', 3)[-1].strip()}", sys.stderr)
        return valid

    def finish(self) -> None:
        self.progress.earliest_end = None
        if self.curves and self.validations and not draw_curves(self.training, self.curves):
            self.progress.say(f"{self.curves} needs matplotlib: in the checkout, run pip install '.[plots]'")

    def _updated(self, update: float) -> None:
        now = self.progress.clock.spent()
        self.first = self.first or (update, now)
        if self.patience > 0 and update > self.first[0]:
            best = min(self.validations, key=lambda one: one["loss"])["num_updates"] if self.validations else self.every
            pace = (now - self.first[1]) / (update - self.first[0])
            self.progress.earliest_end = now + pace * (
                min(best + self.patience * self.every, self.last_update) - update
            )
        self.progress.show(f"{self.label} update {update:,.0f}")

    def _validated(self, valid: dict[str, float]) -> None:
        self.validations.append(valid)
        self.progress.score = _score(valid)
        self.progress.show(f"{self.label} update {valid['num_updates']:,.0f}")
        if self.progress.bar.disable:
            print(self.progress.line(), file=sys.stderr, flush=True)
        if self.curves and time.monotonic() > self.drawn + REDRAW_SECONDS:
            draw_curves(self.training, self.curves)
            self.drawn = time.monotonic()


def _count(training: Training, flag: str, planned: int) -> int:
    """Reads a flag's value. One that is no count switches the estimate off, and is fairseq-train's to refuse."""
    value = value_of(training.flags, flag) or str(planned)
    return int(value) if value.isdecimal() else 0


def _score(valid: dict[str, float]) -> str:
    return f"validation BLEU {valid['bleu']:.1f}" if "bleu" in valid else f"validation loss {valid['loss']:.2f}"


def draw_curves(training: Training, path: Path) -> bool:
    """Draws the losses and the validation BLEU by update. It returns False where matplotlib is missing."""
    if importlib.util.find_spec("matplotlib") is None:
        return False
    steps, validations = training.records("train_inner"), training.records("valid")
    with figure(path, (10, 4)) as drawn:
        has_bleu = any("bleu" in one for one in validations)
        loss, *bleu = drawn.subplots(1, 1 + has_bleu, sharex=True, squeeze=False)[0]
        curves: tuple[tuple[Any, list[dict[str, float]], str, dict[str, Any]], ...] = (
            (loss, steps, "loss", {"label": "training", "linewidth": 1}),
            (loss, validations, "loss", {"label": "validation", "marker": "o"}),
            *((axes, validations, "bleu", {"color": "C1", "marker": "o"}) for axes in bleu),
        )
        for axes, records, key, style in curves:
            axes.plot([one["num_updates"] for one in records], [one.get(key, math.nan) for one in records], **style)
            axes.grid(visible=True, alpha=0.3)
        loss.set(xlabel="update", ylabel="loss (bits per token)")
        for axes in bleu:
            axes.set(xlabel="update", ylabel="validation BLEU (greedy)")
        loss.legend()
    return True
