"""Turns an experiment's design into jobs.

A run's folder is named after a digest of everything that decides its weights, and a translation's file after what
decides that. So what has changed is not found and runs again, and a system may be renamed or moved.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cache
from pathlib import Path

from ..corpus.formats import corpus_files
from ..errors import InputError
from ..files.owners import is_part
from ..store.folder import MODEL_NAME
from ..training.flags import has_flag
from ..training.layout import Layout
from ..training.settings import Settings
from ..training.workspace import digest
from .design import NO_TEST, Design, Setting, System
from .job import Job, Text, code_digest, translation_options

RUNS = "runs"
ONLY_LOGGING = ("--log-interval", "--no-progress-bar", "--tensorboard-logdir", "--wandb-project")
NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """A system with its jobs: for each setting, one for each seed. They all have the test set, if there is one."""

    name: str
    jobs: dict[Setting, list[Job]]


class Grid:
    """`processors` says what a job gets. It belongs to the identity of a run that is bounded by time."""

    def __init__(self, design: Design, output: Path, user_dir: Path | None, processors: str) -> None:
        self.design, self.runs, self.processors = design, output.absolute() / RUNS, processors
        self.start = design.path.absolute().parent
        self.user_dir = user_dir and user_dir.absolute()
        self._user_digest = code_digest(self.user_dir) if self.user_dir else None
        self._digest = cache(digest)
        self._folders = {path.name.rpartition("-")[2]: path for path in self.runs.glob("*-*")}
        self._held_out: dict[str, object] = {}
        self.entries = [self._entry(name, system) for name, system in design.systems.items()]
        first, *others = self._held_out
        if other := next((name for name in others if self._held_out[name] != self._held_out[first]), None):
            raise InputError(
                f"{design.path}: {first!r} and {other!r} would be scored on different text; give one valid and one "
                "test for all systems"
            )

    def _entry(self, name: str, system: System) -> Entry:
        try:
            translation_options(system.translate)
            inputs = self._data(name, system) if system.data else self._corpora(name, system)
            jobs = {one: [self._job(name, system, inputs, one, seed) for seed in system.seeds] for one in system.grid()}
        except InputError as error:
            raise InputError(f"{self.design.path}, system {name!r}: {error}") from None
        return Entry(name, jobs)

    def _data(self, name: str, system: System) -> "_Inputs":
        data = Path(str(system.data))
        languages = _languages(data, system)
        texts = {split: _held_out_text(data, split, system, languages) for split in ("valid", "test")}
        if not texts["valid"]:
            raise InputError(f"{data} keeps no text of its validation set; name that text's prefix with valid")
        self._held_out[name] = [files and self._digest(files[1]) for files in texts.values()]
        read = [path for path in sorted(data.iterdir()) if is_part(path) and not re.match(r"test|.*\.log$", path.name)]
        return _Inputs({path.name: self._digest(path) for path in read}, languages, texts, None)

    def _corpora(self, name: str, system: System) -> "_Inputs":
        steps = {item.name: getattr(system, item.name) for item in fields(Settings)}
        steps |= {"test": None} if system.test == NO_TEST else {}
        # A setting at its default is left out, so that a release with a new one finds the same runs.
        asked = {key: value for key, value in steps.items() if value and value != getattr(Settings(), key)}
        known = vars(Settings(**steps).with_paths(lambda given: self._contents(given, system)))
        identity = {key: known[key] for key in asked if key != "flags"}
        split_from = None if system.valid and steps["test"] else [known["corpora"], known["from_model"]]
        self._held_out[name] = [system.languages, known["valid"], known["test"], split_from, system.test == NO_TEST]
        return _Inputs(identity, list(system.languages), None, steps)

    def _contents(self, given: str, system: System) -> str:
        """Returns the digests of a model folder, a file, or a corpus that is given by its prefix."""
        if (path := Path(given)).is_dir() and (parts := sorted(filter(is_part, path.iterdir()))):
            return " ".join(self._digest(part) for part in parts if part.is_file())
        if given in (system.valid, system.test, *system.corpora):
            return " ".join(map(self._digest, corpus_files(given, system.languages)))
        return self._digest(path)

    def _job(self, name: str, system: System, inputs: "_Inputs", setting: Setting, seed: str) -> Job:
        flags = system.training_flags(setting, seed)
        if system.data and system.minutes:
            flags += ["--stop-time-hours", f"{system.minutes / 60:.6g}"]
        timed_on = self.processors if system.minutes else None
        words = _in_order(flags)
        meaning, named = list(map(_number_or_text, words)), self._named_files(words)
        key = _short_digest(inputs.identity, inputs.languages, meaning, named, self._user_digest, timed_on)
        title = ", ".join(filter(None, [name, setting.label, f"seed {seed}"]))
        readable = re.sub(r"[^A-Za-z0-9.]+", "-", title)[-80:].strip("-.")
        folder = self._folders.setdefault(key, self.runs / f"{readable}-{key}")
        checkpoint = f"checkpoint_{system.checkpoint or 'best'}.pt"

        def text(split: str, lines: int | None) -> Text | None:
            files = inputs.texts[split] if inputs.texts else Layout(folder, inputs.languages).files(split)
            if not files or getattr(system, split) == NO_TEST:
                return None
            contents = inputs.texts and list(map(self._digest, files))
            way = _short_digest(contents, lines, checkpoint, system.translate, self._named_files(system.translate))
            return Text(f"{split}-{way}", str(files[0]), str(files[1]), lines)

        valid = text("valid", self.design.rules.valid_lines)
        assert valid is not None
        return Job(
            title=title,
            folder=str(folder),
            start=str(self.start),
            flags=flags,
            data=system.data,
            steps=inputs.steps,
            languages=inputs.languages,
            user_dir=str(self.user_dir) if self.user_dir else None,
            user_digest=self._user_digest,
            checkpoint=checkpoint,
            translate=list(system.translate),
            valid=valid,
            test=text("test", None),
        )

    def _named_files(self, flags: Sequence[str]) -> list[str]:
        """Returns the digests of the files and the models that flags name, such as a checkpoint to start from."""
        named = [self.start / value for word in flags if (value := re.sub(r"^-[^=]*=?", "", word))]
        return [self._digest(one) for path in named for one in (path, path / MODEL_NAME) if _is_file(one)]


@dataclass(frozen=True)
class _Inputs:
    identity: object  # of what is trained on
    languages: list[str]
    texts: dict[str, Sequence[Path]] | None  # each split's source and reference; `gtrans train` writes its own
    steps: dict[str, object] | None


def _number_or_text(word: str) -> str:
    return str(Decimal(word).normalize()) if NUMBER.fullmatch(word) else word


def _in_order(flags: Sequence[str]) -> list[str]:
    """Gives the flags that bear on the weights, each before its values, in one order whatever the file's is."""
    groups: list[list[str]] = []
    for word in flags:
        if re.match(r"--?[A-Za-z]", word) or not groups:
            groups.append(["--arch"] if word == "-a" else word.split("=", 1))
        else:
            groups[-1].append(word)
    groups.sort(key=lambda group: group[0])  # a repeated flag keeps its order, since the last one wins
    return [word for group in groups if group[0] not in ONLY_LOGGING for word in group]


def _short_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a flag's value may be too long for a name
        return False


def _languages(data: Path, system: System) -> list[str]:
    """Returns the languages that the file gives, or else those of the folder's one pair."""
    if not any(data.glob("train*.idx")):
        raise InputError(f"data {data} is no folder from gtrans prepare or fairseq-preprocess")
    if all(system.languages):
        return list(system.languages)
    sides = [found.groups() for path in data.iterdir() if (found := re.fullmatch(r"train\.(.+)\.(.+)\.idx", path.name))]
    if len(sides) != 2 or any(system.languages) or has_flag(system.flags, "--lang-pairs"):
        raise InputError(f"give both source_lang and target_lang, to say which direction of {data} is scored")
    (pair, one), (_, other) = sides
    return [one, other] if pair == f"{one}-{other}" else [other, one]


def _held_out_text(data: Path, split: str, system: System, languages: Sequence[str]) -> Sequence[Path]:
    """Returns the files that the experiment names, or else those that `gtrans prepare` kept, or none."""
    if (given := getattr(system, split)) == NO_TEST:
        return ()
    if given:
        if len(files := corpus_files(given, tuple(languages))) != 2:
            raise InputError(f"with data, {split} must be the prefix of a file for each language, not {given}")
        return files
    for pair in (languages, languages[::-1]):
        if all(map(Path.is_file, kept := [data / f"{split}.{'-'.join(pair)}.{one}.txt" for one in languages])):
            return kept
    return ()
