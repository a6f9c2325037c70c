"""Finds out what a model was trained on, so that no score counts those sentences.

A model folder has a record of them. For one without, its run may lie beside it; failing that, its loss gives a hint.
"""

import filecmp
import heapq
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from fairseq.data.indexed_dataset import MMapIndexedDataset

from ..corpus.formats import read_corpus
from ..corpus.seen import SEEN_FILE, Seen
from ..errors import InputError
from ..files import staging_folder
from ..files.owners import RUN_RECORD
from ..inference.scorer import Scorer
from ..store.folder import MODEL_NAME
from ..store.vocabulary import load_codec
from ..text.lines import read_lines
from ..text.tokenizers import dictionary_name
from .config import read_settings
from .layout import MIXED, Layout
from .published import folder_of
from .record import Leaks, Record, read_record
from .run import Run
from .workspace import digest

PROBED_PAIRS = 200
# A model predicts its own training text best. A corpus whose loss is below this share of another's may be that text.
SUSPECT_LOSS = 0.9


def seen_by(model: Path) -> Seen:
    """Returns the sentences that the model in a folder was trained on, as far as they can be known."""
    folder = model.resolve()
    if not (folder / SEEN_FILE).exists() and (folder.parent / RUN_RECORD).is_file():
        with suppress(InputError):  # a run that is damaged, or has lost its text, tells nothing
            record = read_record(folder.parent)
            layout = Layout(folder.parent, record.request.languages)
            if record.tested and folder == layout.model and _has_vocabulary_of_run(layout):
                return _seen_in_run(layout, record, _start_of(layout, record))
    return Seen.read(folder)


def find_in_stored_run(run: Run) -> Leaks:
    """Checks the test set of a run that an earlier release split. An unfinished one gets its record of sentences."""
    layout, record = run.layout, run.record
    if not all(path.is_file() for split in ("train", "test") for path in layout.files(split)):
        request = record.request
        return Leaks([], is_certain=not (request.test or request.from_model or request.monolingual))
    seen = _seen_in_run(layout, record, run.start.folder if run.start else None)
    if not record.tested:
        with staging_folder(layout.data) as staging:
            seen.write(staging)
    pairs = enumerate(zip(*layout.lines("test"), strict=True))
    lines = [number for number, (source, target) in pairs if source in seen or target in seen]
    if lines:
        record.test_before = None  # it counted those pairs
    return Leaks(lines, seen.is_complete)


def with_likely_training_text(run: Run, seen: Seen) -> Seen:
    """Adds the corpora that the starting model predicts clearly better than another, since it may have learned them."""
    asked = run.settings
    if len(asked.corpora) < 2 or run.start is None or run.start.new_languages:
        return seen
    with run.start.loading():
        scorer = Scorer(run.start.folder, cpu=not run.device.is_gpu, **run.start.direction)
    codec = load_codec(run.start.folder, asked.target_lang)

    def pairs_of(corpus: str) -> Iterator[tuple[str, str]]:
        return (pair for pair in read_corpus(corpus, asked.languages, asked.columns) if all(pair))

    losses, large = {}, []
    for corpus in asked.corpora:
        sample = heapq.nsmallest(PROBED_PAIRS, pairs_of(corpus), key=lambda pair: zlib.crc32(pair[0].encode()))
        if usable := [(source, target) for source, target in sample if scorer.fits(target, source)]:
            sources, targets = map(list, zip(*usable, strict=True))
            losses[corpus] = -sum(scorer.log_probs(targets, sources)) / sum(map(len, codec.encode(targets)))
            if len(sample) == PROBED_PAIRS:  # a smaller corpus could not supply the held-out sets alone
                large.append(losses[corpus])
    for corpus, loss in losses.items():
        if loss < SUSPECT_LOSS * max(large, default=0):
            run.progress.say(f"no pair of {corpus} is held out: the starting model may have been trained on it")
            seen = seen.with_sentences(chain.from_iterable(pairs_of(corpus)))
    return seen


def _seen_in_run(layout: Layout, record: Record, start: Path | None) -> Seen:
    """Rebuilds the record of sentences from a run's text, its back-translated lines and the model that it tuned."""
    seen = seen_by(start) if start else Seen(is_complete=not (record.request.from_model or record.request.teacher))
    seen = seen.with_sentences(
        chain.from_iterable(map(read_lines, layout.files(MIXED if record.retained else "train")))
    )
    if not (record.back_translated and record.prepared):
        return seen
    source, target = layout.languages
    stem = layout.data / f"{record.prepared.unused_split}.{source}-{target}.{target}"
    if not MMapIndexedDataset.exists(str(stem)):
        return replace(seen, is_complete=False)
    codec, lines = load_codec(layout.data, target), MMapIndexedDataset(str(stem))
    return seen.with_sentences(codec.decode(lines[place].tolist()) for place in range(len(lines)))


def _start_of(layout: Layout, record: Record) -> Path | None:
    """Returns the folder that a run was tuned from, if its config still leads to the same model."""
    with suppress(InputError):
        name = record.request.from_model and read_settings(layout.config).from_model
        if name and digest((folder := folder_of(name)) / MODEL_NAME) == record.request.from_model:
            return None if folder.resolve() == layout.model else folder
    return None


def _has_vocabulary_of_run(layout: Layout) -> bool:
    """Tells a run's own model from another that was put in its place, as long as the run's data is there."""
    own, found = (folder / dictionary_name(layout.languages[1]) for folder in (layout.data, layout.model))
    return not own.is_file() or filecmp.cmp(own, found, shallow=False)
