"""`--retain`: pairs of the starting model's old domain are mixed into the training, and others show what it forgot."""

import heapq
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from ..corpus.formats import corpus_files, has_columns
from ..corpus.seen import Seen
from ..corpus.split import write_splits
from ..errors import InputError
from ..text.lines import read_lines
from .delivery import score
from .finetuning import StartingModel
from .flags import has_flag
from .layout import MIXED, RETAINED_TEST
from .leaks import seen_by
from .plan import Plan
from .record import Retained, Scores
from .run import Run
from .survey import BYTES_PER_TOKEN

Pair = tuple[str, str]

LEAST_UNSEEN = 50  # with fewer test pairs that are new to the model, it is tested on pairs that it knows
LEAST_TESTED, MOST_TESTED = 200, 1000
# An epoch repeats the new pairs, so that each pass over them meets other old ones.
MOST_REPEATS, MOST_REPEATED_PAIRS = 8, 200_000


def mix_in(run: Run, start: StartingModel, plan: Plan) -> Retained:
    """Writes the mixed training text, and the old domain's test pairs."""
    run.progress.show("reading the corpus to retain")
    layout, share = run.layout, plan.tuning.retain_share if plan.tuning else 0.0
    is_seen = _split(run, start)
    least = LEAST_UNSEEN if start.is_huge else LEAST_TESTED
    tested = _some(_held_out(run), min(max(plan.schedule.valid_pairs, least), MOST_TESTED))
    _write(tested, layout.files(RETAINED_TEST))

    new, old = (sum(1 for _ in _pairs(files)) for files in (layout.files("train"), layout.retained_files("train")))
    in_a_pass = math.ceil(new * share / (1 - share))
    repeats = max(1, min(old // max(in_a_pass, 1), MOST_REPEATS, MOST_REPEATED_PAIRS // new))
    repeats = 1 if has_flag(run.settings.flags, "--max-epoch") else repeats
    mixed = _some(_pairs(layout.retained_files("train")), repeats * in_a_pass)
    _write(chain(*(_pairs(layout.files("train")) for _ in range(repeats)), mixed), layout.files(MIXED))
    tokens = sum(len(target.encode()) for _, target in tested) // BYTES_PER_TOKEN + len(tested)
    return Retained(len(mixed), round(len(mixed) / (len(mixed) + repeats * new), 3), len(tested), tokens, is_seen)


def test_old_domain(run: Run, model: Path) -> Scores:
    run.progress.show(f"testing {model} on the old domain")
    sources, references = run.layout.lines(RETAINED_TEST)
    return score(run, run.translator(model).translate(sources), references)


def _split(run: Run, start: StartingModel) -> bool:
    """Splits the corpus, and tells whether the starting model may have been trained on the held-out pairs."""
    asked, layout = run.settings, run.layout
    corpus = str(asked.retain)

    def split(seen: Seen) -> None:
        write_splits(
            [corpus],
            asked.languages,
            layout.retained,
            columns=asked.columns if has_columns(corpus_files(corpus, asked.languages)) else None,
            seen=seen.with_sentences(chain.from_iterable(_pairs(layout.files("train")))),
            is_seen_by_teacher=True,  # a share of the whole corpus is held out, not of its few unseen pairs
            trust_corpus=asked.trust_corpus,
        )

    seen = seen_by(start.folder)
    if seen.layers:
        try:
            split(seen)
            if sum(1 for _ in _held_out(run)) >= LEAST_UNSEEN or not _knows_some(run, seen):
                return not seen.is_complete
        except InputError:
            pass  # it has seen them all, or the corpus has a fault, which is raised again below
    try:
        split(Seen())
    except InputError as error:
        raise InputError(f"--retain {str(error).partition('; give more text')[0]}") from None
    return bool(seen.layers) or not seen.is_complete


def _knows_some(run: Run, seen: Seen) -> bool:
    return any(source in seen for source, _ in _pairs(run.layout.retained_files("train")))


def _held_out(run: Run) -> Iterator[Pair]:
    return chain.from_iterable(_pairs(run.layout.retained_files(split)) for split in ("valid", "test"))


def _pairs(files: Sequence[Path]) -> Iterator[Pair]:
    return zip(read_lines(files[0]), read_lines(files[1]), strict=True)


def _some(pairs: Iterable[Pair], count: int) -> list[Pair]:
    """Takes a sample that does not depend on the pairs' order."""
    return heapq.nsmallest(count, pairs, key=lambda pair: zlib.crc32("\t".join(pair).encode()))


def _write(pairs: Iterable[Pair], paths: Sequence[Path]) -> None:
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("w", encoding="utf-8", newline="\n")) for path in paths]
        for pair in pairs:
            for file, line in zip(files, pair, strict=True):
                file.write(f"{line}\n")
