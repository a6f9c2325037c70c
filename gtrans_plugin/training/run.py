"""What every step of `gtrans train` works with."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..device import Device
from ..inference.translator import Translator
from ..loading.defaults import stored_defaults
from ..store.folder import is_onnx_folder
from ..store.settings import Decoding, TextRules
from .finetuning import StartingModel
from .layout import Layout
from .memory import release_unused
from .plan import MAX_LENGTH
from .progress import Clock, Progress
from .record import Choice, Record
from .settings import Settings

Result = TypeVar("Result")

NEW_DIRECTION_PAIRS = 50  # of each held-out set


@dataclass(frozen=True)
class Run:
    settings: Settings
    layout: Layout
    record: Record
    device: Device
    start: StartingModel | None  # the model that is fine-tuned
    clock: Clock
    progress: Progress

    def once(self, step: str, do: Callable[[], Result]) -> Result:
        """Returns the record's field `step`. If that is empty, it does the step first and saves the result."""
        if getattr(self.record, step) is None:
            setattr(self.record, step, do())
            self.save()
        return getattr(self.record, step)

    def save(self) -> None:
        self.record.seconds = round(self.clock.spent(), 1)
        self.record.write(self.layout.root)

    def translator(self, folder: Path, checkpoint: Path | None = None, **options: Any) -> Translator:
        fp16 = self.device.decodes_in_fp16 and not is_onnx_folder(folder)  # a teacher may be an ONNX export
        if self.start and folder == self.start.folder:
            options |= self.start.direction
        if self.start and self.start.is_huge and not self.device.is_gpu:
            options["max_tokens"] = MAX_LENGTH  # the search's caches would take more memory than the model
            release_unused()  # the last translator's copies of the weights
        with self.loading():
            return Translator(folder, checkpoint, cpu=not self.device.is_gpu, fp16=fp16, **options)

    def loading(self) -> AbstractContextManager[object]:
        return self.start.loading() if self.start else nullcontext()

    @property
    def is_compared(self) -> bool:
        """Tells whether there is a starting model that translates this direction, so that its scores are shown."""
        return bool(self.start and not self.start.new_languages)

    @property
    def baselines(self) -> list[Path]:
        """Lists the models that a fine-tuning must beat.

        In a new direction that is the grown model. Growing may spoil a model, and to undo that is no gain, so it is
        also the model as it was, in the direction that the new one starts from.
        """
        if not (start := self.start):
            return []
        if self.is_compared:
            return [start.folder]
        has_origin = (start.like or start.description.has_one_direction) and len(set(start.own_languages)) == 2
        return [self.layout.start, start.folder] if has_origin else [self.layout.start]

    def baseline_pairs(self, pairs: int) -> int:
        """Counts those of a held-out set that the baselines translate. In a new direction they ramble for long."""
        return pairs if self.is_compared else min(pairs, NEW_DIRECTION_PAIRS)

    def test_tokens(self, own: int) -> int:
        """Adds the old domain's to the tokens of the test set."""
        return own + (self.record.retained.test_tokens if self.record.retained else 0)

    def defaults(self, choice: Choice) -> tuple[Decoding, TextRules]:
        """Returns the settings that a candidate is delivered with. A fine-tuned model keeps those that it had."""
        if self.start:
            decoding, text = self.start.description.decoding, self.start.description.text
        else:
            decoding, text = stored_defaults(self.layout.data, self.layout.checkpoints / choice.checkpoint)
        return decoding.with_given(vars(choice)), text

    def starting_weights(self, start: StartingModel) -> Path:
        """Returns the folder with the weights and the vocabulary that the fine-tuning starts from."""
        grown = self.record.grown
        return self.layout.start if self.record.added_characters or (grown and grown.is_written) else start.folder
