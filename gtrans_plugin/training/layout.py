"""Where a run keeps its files, and which files in its folder are its own."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..files.owners import DROPPED_FILE, RUN_CHECKPOINT, RUN_MODEL, SPLITS
from ..store.folder import DESCRIPTION_NAME, MODEL_NAME, companion_files
from ..text.lines import read_lines
from ..text.tokenizers import CODES_FILE, TOKENIZER_FILES, dictionary_name

VALID_SAMPLE = "valid-sample"  # the validation pairs that are used
DISTILLED = "distilled"  # the training pairs of a student
MIXED, RETAINED_TEST = "mixed", "retained-test"  # the training pairs with the old domain's, and that domain's test
SAVED_BY_TRAINING = re.compile(rf"{RUN_CHECKPOINT.pattern}(\.tmp)?|train\.log|\.first-save")


class Layout:
    def __init__(self, root: Path, languages: Sequence[str]) -> None:
        self.root, self.languages = root, (languages[0], languages[1])
        self.text = root / "text"
        self.teacher_translations = self.text / "teacher-translations.txt"
        self.retained = self.text / "retained"  # the splits of the old domain's corpus
        self.data = root / "data"
        self.start = root / "start"  # the model that is fine-tuned, with what its vocabulary lacked
        self.checkpoints = root / "checkpoints"
        self.reverse = root / "reverse"
        self.tensorboard = root / "tensorboard"
        self.model = root / RUN_MODEL
        self.curves = root / "curves.png"
        self.test_translations = root / "test.txt"
        self.config = root / "config.yaml"

    def files(self, split: str) -> list[Path]:
        return [self.text / f"{split}.{language}" for language in self.languages]

    def retained_files(self, split: str) -> list[Path]:
        return [self.retained / path.name for path in self.files(split)]

    def lines(self, split: str) -> list[list[str]]:
        """Reads a split's sources and its references."""
        return [list(read_lines(path)) for path in self.files(split)]

    def start_translations(self, split: str, is_grown: bool = False) -> Path:
        """Returns the file with the translations of a held-out split by the model that is fine-tuned."""
        return self.text / f"{split}-{'grown' if is_grown else 'before'}.txt"

    def has_checkpoints(self) -> bool:
        return any(any(folder.glob("checkpoint*.pt")) for folder in (self.checkpoints, self.reverse))

    def working_files(self) -> Iterator[Path]:
        """Yields the files that the run wrote, but for its model, config and record, and none that a user added."""
        named = [self.curves, self.test_translations, self.teacher_translations, self.text / DROPPED_FILE]
        named += [self.start_translations(split, grown) for split in (VALID_SAMPLE, "test") for grown in (False, True)]
        named += [
            path for split in (*SPLITS, VALID_SAMPLE, DISTILLED, MIXED, RETAINED_TEST) for path in self.files(split)
        ]
        named += [self.retained / DROPPED_FILE, *(path for split in SPLITS for path in self.retained_files(split))]
        prefixes = ["", *(f"{language}." for language in self.languages)]
        vocabulary = [f"{prefix}{name}" for prefix in prefixes for name in (*TOKENIZER_FILES, CODES_FILE)]
        vocabulary += map(dictionary_name, self.languages)
        for folder in (self.data, self.start):
            named += [*(folder / name for name in vocabulary), *companion_files(folder)]
        yield from filter(Path.is_file, [*named, self.start / DESCRIPTION_NAME, self.start / MODEL_NAME])

        source, target = map(re.escape, self.languages)
        split = re.compile(rf"(train\d*|valid|test)\.{source}-{target}\.({source}|{target})\.(bin|idx|txt)")
        patterns = {self.data: split, self.checkpoints: SAVED_BY_TRAINING, self.reverse: SAVED_BY_TRAINING}
        for folder, name in patterns.items():
            yield from (path for path in sorted(folder.glob("*")) if name.fullmatch(path.name))
        yield from sorted(self.tensorboard.glob("*/events.out.tfevents.*"))
