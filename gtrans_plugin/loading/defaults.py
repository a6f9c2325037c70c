"""The search settings and the text rules that a model has unless its user gives others."""

import math
import zipfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from fairseq import utils
from fairseq.data.indexed_dataset import MMapIndexedDataset, infer_dataset_impl

from ..errors import InputError
from ..models.matching import Identity, as_dict, usual_task
from ..store.checkpoint import DERIVED, read_checkpoint
from ..store.folder import is_in_model_folder, is_model_folder, open_folder
from ..store.settings import Decoding, TextRules
from ..text.tokenizers import EARLIER_VOCABULARY
from .kinds import SETUPS, Direction, task_setup

SAMPLED_PAIRS = 100_000
HEADROOM, SPARE_TOKENS = 1.5, 20
# A translation can be half or twice as long as its source, or more under two tokenisers, but their lengths go together.
USUAL_RATIO, LEAST_CORRELATION = 2, 0.7
LIMIT = ("max_len_a", "max_len_b", "firm_limit")
INHERITED = ("beam", "lenpen", "no_repeat_ngram_size", "checks")  # no training set says anything of these


def stored_defaults(data: Path, checkpoint: Path, given: Mapping[str, Any] | None = None) -> tuple[Decoding, TextRules]:
    """A model folder stores them. A bare checkpoint's follow from the lengths of the pairs that it was trained on.

    `data` is the folder that has the checkpoint's vocabulary. The settings in `given` win, unless they are None.
    """
    given, decoding, text = given or {}, Decoding(), TextRules()
    is_in_folder = is_in_model_folder(checkpoint)
    if not is_in_folder and (derived := derived_settings(read_checkpoint(checkpoint), data)):
        text = text.with_given(derived)
        if given.get("max_len_a") is not None or given.get("max_len_b") is not None:  # its two terms make one limit
            derived = {name: value for name, value in derived.items() if name not in LIMIT}
        decoding = decoding.with_given(derived)
    elif is_model_folder(folder := checkpoint.parent if is_in_folder else data):
        description = open_folder(folder)
        decoding, text = description.decoding, description.text
    return decoding.with_choices(given), text.with_given(given)


def settings_to_record(state: Mapping[str, Any]) -> dict[str, Any] | None:
    """Gives a new checkpoint's defaults: those of its training set, and those of the model that it started from."""
    derived, run = derived_settings(state), as_dict((state.get("cfg") or {}).get("checkpoint"))
    start = Path(run.get("finetune_from_model") or run.get("restore_file") or "")
    with suppress(InputError, OSError):  # a start that has gone or changed must not cost the run its checkpoint
        if is_in_model_folder(start):
            about = open_folder(start.parent)
            own = vars(about.decoding) | vars(about.text)
            names = [*INHERITED, *(LIMIT if about.decoding.firm_limit else ())]
            if about.text.runs_checks:  # a rule that is off in a translator was turned off by somebody
                names += [name for name in ("split_sentences", "copy_spans") if not own[name]]
            return (derived or {}) | {name: own[name] for name in names}
        if run.get("finetune_from_model") and zipfile.is_zipfile(start):  # only such a file is read without its weights
            own = read_checkpoint(start).get(DERIVED) or {}
            return (derived or {}) | {name: own[name] for name in INHERITED if name in own} or None
    return derived


def derived_settings(state: Mapping[str, Any], data: Path | None = None) -> dict[str, Any] | None:
    """Gives those that the training recorded, or else derives them from its set, in `data` or where it was."""
    if state.get(DERIVED) or not (lengths := _training_lengths(state, data)):
        return state.get(DERIVED)
    decoding, text = defaults_for(lengths)
    return {
        name: (vars(decoding) | vars(text))[name]
        for name in ("max_len_a", "max_len_b", "split_sentences", "copy_spans")
    }


def defaults_for(lengths: list[np.ndarray]) -> tuple[Decoding, TextRules]:
    """`lengths` has an array [2, pairs] for each direction, with the subwords of each source and target."""
    if not any(map(_is_translation, lengths)):
        longest = max(np.quantile(target, 0.99) for _, target in lengths)
        limit = max(math.ceil(HEADROOM * longest), SPARE_TOKENS)
        return Decoding(max_len_a=0, max_len_b=limit), TextRules(split_sentences=False, copy_spans=False)
    slope = round(HEADROOM * max(1, *(float(target.sum() / source.sum()) for source, target in lengths)), 1)
    excess = max(np.quantile(target - slope * source, 0.999) for source, target in lengths)
    return Decoding(max_len_a=slope, max_len_b=max(math.ceil(excess), SPARE_TOKENS)), TextRules()


def _is_translation(lengths: np.ndarray) -> bool:
    """A summary is much shorter than its source, and its length says little of the source's."""
    source, target = lengths
    if 1 / USUAL_RATIO <= target.sum() / source.sum() <= USUAL_RATIO:
        return True
    return bool(lengths.std(axis=1).all() and np.corrcoef(lengths)[0, 1] >= LEAST_CORRELATION)


def _training_lengths(state: Mapping[str, Any], data: Path | None) -> list[np.ndarray]:
    """From `data`, or else from the folder that the checkpoint names. Empty where neither has the training set."""
    settings = as_dict((state.get("cfg") or {}).get("task"))
    if usual_task(settings.get("_name")) not in SETUPS:
        return []
    directions = task_setup(Namespace(**settings)).directions()
    if direction := Identity.stored(state).direction:
        directions = [direction]
    trained_on = utils.split_paths(settings.get("data") or ".")[0]
    data = data or Path(trained_on)
    given = data.parent if data.name.startswith(EARLIER_VOCABULARY) else data
    split = settings.get("train_subset") or "train"
    for folder in (given, given if trained_on == "." else Path(trained_on)):  # an export names no folder
        if lengths := [found for direction in directions for found in _pair_lengths(folder, split, direction)]:
            return lengths
    return []


def _pair_lengths(folder: Path, split: str, direction: Direction) -> Iterator[np.ndarray]:
    """fairseq takes a pair's files under the name of either direction."""
    source, target = direction
    for pair in (f"{source}-{target}", f"{target}-{source}"):
        stems = [str(folder / f"{split}.{pair}.{language}") for language in direction]
        if all(infer_dataset_impl(stem) == "mmap" for stem in stems):
            indexes = [MMapIndexedDataset.Index(f"{stem}.idx") for stem in stems]
            if len(indexes[0]) == len(indexes[1]) > 0:
                yield np.stack([index.sizes[:: 1 + len(index) // SAMPLED_PAIRS] for index in indexes]).astype(float)
            return
