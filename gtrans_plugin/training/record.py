"""`run.json`: what a run was asked for, and the result of each step that it has finished."""

import json
from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

from ..errors import InputError
from ..files import staging_file
from ..files.owners import RUN_RECORD
from .migration import from_version_1
from .plan import Plan

RECORD_VERSION = 3  # it only adds fields to version 2, and their defaults describe a run of that


def _named(label: str, **default: Any) -> Any:
    return field(metadata={"label": label}, **default)


@dataclass
class Request:
    """What makes two commands the same run. Files are known by their sha256, so they may move but not change."""

    languages: list[str] = _named("another pair of languages")
    corpora: list[str] = _named("another corpus")
    valid: list[str] = _named("another --valid")
    test: list[str] = _named("another --test")
    columns: str | None = _named("other --columns")
    trust_corpus: bool = _named("another choice of --trust-corpus")
    minutes: float | None = _named("other --minutes")
    from_model: str | None = _named("another --from")
    monolingual: str | None = _named("another --monolingual")
    flags: list[str] = _named("other flags for fairseq-train")
    teacher: str | None = _named("another --teacher", default=None)
    source_text: str | None = _named("another --source-text", default=None)
    like: str | None = _named("another --like", default=None)
    retain: list[str] | None = _named("another --retain", default=None)


@dataclass
class Leaks:
    """What is known about test pairs that the model, or one that it started from, was trained on."""

    test_lines: list[int]  # counted from 0; they are not scored
    is_certain: bool  # False if some of the training text is unknown


@dataclass
class Prepared:
    pairs: int  # for training
    train_tokens: int  # of the target side, as are the next two
    valid_tokens: int
    test_tokens: int
    unused_split: str  # the name that back-translated pairs take in the data folder


@dataclass
class Scores:
    bleu: float
    chrf: float
    signatures: dict[str, str]  # sacreBLEU's, by metric


@dataclass
class Measured:
    """A teacher or its student on the test pairs."""

    scores: Scores
    weight_bytes: int
    beam: int
    pace: float  # lines a second


@dataclass
class Distilled:
    """The lines that a teacher was given, by what became of them."""

    corpus: dict[str, int]
    source_text: dict[str, int]


@dataclass
class Grown:
    """What was added to the vocabulary of the model that is fine-tuned."""

    characters: list[str]
    subwords: int
    tags: list[str]
    rows: int  # at the end of each table
    is_written: bool  # False if the model could stay as it is


@dataclass
class Retained:
    """What was taken from the corpus of the old domain."""

    pairs: int  # for training
    share: float  # of all the training pairs
    test_pairs: int
    test_tokens: int  # an estimate
    may_be_seen: bool  # whether the starting model may have been trained on the test pairs


@dataclass
class Trained:
    seconds: float


@dataclass(frozen=True)
class Choice:
    """Weights to deliver, with the settings of their search."""

    checkpoint: str
    ema: bool
    lenpen: float = 1.0
    beam: int | None = None  # only a student's is chosen
    start_share: float = 0.0  # of the weights that a fine-tuning started from

    def __str__(self) -> str:
        weights = f"the moving average in {self.checkpoint}" if self.ema else self.checkpoint
        weights += f" and {self.start_share:.0%} of the starting weights" if self.start_share else ""
        beam = f"beam {self.beam} and " if self.beam else ""
        return f"{weights}, with " + ("beam 1" if self.beam == 1 else f"{beam}length penalty {self.lenpen:g}")


@dataclass
class Chosen:
    best: Choice
    bleu: float
    pairs: int  # of the validation set
    tried: dict[str, float]


@dataclass
class Tested:
    scores: Scores | None  # None if no test pair is left that the model was not trained on
    samples: list[list[str]]  # each a source, its reference and its translation


@dataclass
class Record:
    """A step that is not done yet has None. A run ends with either `tested` or `failure`."""

    request: Request
    may_replace_model: bool = False  # it was started under --overwrite
    seconds: float = 0.0  # over all its starts, up to its last finished step
    config: str = ""  # the text of the config.yaml that it wrote
    split: list[str] | None = None  # the lines of the report
    leaks: Leaks | None = None
    teacher: Measured | None = None
    plan: Plan | None = None
    distilled: Distilled | None = None
    retained: Retained | None = None
    added_characters: list[str] | None = None  # an earlier release's form of the next
    grown: Grown | None = None
    prepared: Prepared | None = None
    valid_before: Scores | None = None  # of the model that is fine-tuned, as is the next
    test_before: Scores | None = None
    old_domain_before: Scores | None = None
    reverse: Trained | None = None
    back_translated: dict[str, int] | None = None  # the lines, by what became of them
    training_seconds: float | None = None  # what was left of --minutes for it
    batch_splits: int = 1  # into how many a planned batch is cut, since memory ran out
    trained: Trained | None = None
    chosen: Chosen | None = None
    student: Measured | None = None
    old_domain: Scores | None = None
    tested: Tested | None = None
    failure: str | None = None

    def write(self, folder: Path) -> None:
        with staging_file(folder / RUN_RECORD) as staged:
            staged.write_text(json.dumps({"version": RECORD_VERSION, **asdict(self)}, indent=2) + "\n", "utf-8")


def read_record(folder: Path) -> Record:
    """Reads the record of a run of this release or an earlier one."""
    path = folder / RUN_RECORD
    try:
        contents = json.loads(path.read_bytes())
        version = contents.pop("version")
        if version <= RECORD_VERSION:
            return _build(Record, from_version_1(contents) if version == 1 else contents)
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InputError(f"{path} is not the record of a run; choose another --output") from None
    raise InputError(f"{path} has version {version}, and this release reads up to {RECORD_VERSION}: upgrade it")


def _build(kind: Any, value: Any) -> Any:
    """Makes the dataclasses that `asdict` took apart."""
    inner: Any = next((one for one in (kind, *get_args(kind)) if is_dataclass(one)), None)
    if inner is None or (value is None and inner is not kind):
        return value
    types = get_type_hints(inner)
    return inner(**{name: _build(types[name], part) for name, part in value.items()})
