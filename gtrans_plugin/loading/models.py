"""Checkpoints as models, with the task for a data folder."""

import logging
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, tasks, utils
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY

from ..compat.mistakes import refuse_interpolation
from ..errors import InputError
from ..models.base import ConfiguredModel
from ..models.matching import architecture_of, as_dict, check_ensemble, usual_task
from ..store.checkpoint import IN_FOLDER, model_flags, read_checkpoint
from ..store.folder import (
    DESCRIPTION_NAME,
    Description,
    PathLike,
    as_path,
    checkpoint_paths,
    is_model_folder,
    open_folder,
)
from ..store.vocabulary import load_dictionary, vocabulary_digests
from ..tasks.frame import Frame, frame_of
from ..text.codec import Codec
from ..text.tokenizers import EARLIER_VOCABULARY, load_tokenizer
from .kinds import SETUPS, Asked, Direction, Kind, TaskSetup, task_setup


@dataclass
class Loaded:
    """A model or an ensemble with its task. `config` is fairseq's, from the first checkpoint."""

    models: list[Any]
    paths: Sequence[Path]
    data: Path
    config: Any
    task: tasks.FairseqTask
    setup: TaskSetup

    @property
    def model(self) -> Any:
        return self.models[0]

    @property
    def kind(self) -> Kind:
        return self.setup.kind

    @property
    def is_ours(self) -> bool:
        """Whether every model has one of this package's architectures, and so has a `config` of its own."""
        return all(isinstance(model, ConfiguredModel) for model in self.models)

    @property
    def languages(self) -> Asked:
        """The source and the target language that it was loaded for. Only a translation model has them."""
        return getattr(self.setup.settings, "source_lang", None), getattr(self.setup.settings, "target_lang", None)

    @property
    def source_languages(self) -> list[str]:
        return sorted({source for source, _ in self.setup.directions()})

    @property
    def target_languages(self) -> list[str]:
        return sorted({target for _, target in self.setup.directions()})

    @property
    def text_folder(self) -> Path:
        """The folder that has the vocabulary of its text."""
        return self.setup.text_folder(self.data)

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    def to(self, device: torch.device | str, dtype: torch.dtype = torch.float32) -> "Loaded":
        """Moves the models, and switches their dropout off."""
        for model in self.models:
            model.to(device, dtype).eval()
        return self

    def require(self, *kinds: Kind, otherwise: str) -> "Loaded":
        """Refuses a model of another kind. `otherwise` ends the message, as in "it does not translate"."""
        if self.kind not in kinds:
            raise InputError(f"{self.paths[0]} is {self.kind.value}, so {otherwise}")
        return self

    def codecs(self, bpe_codes: PathLike | None = None) -> tuple[Codec, Codec]:
        """The source's and the target's."""
        codes, (source, target) = Path(bpe_codes) if bpe_codes else None, self.languages
        return (
            Codec(load_tokenizer(self.text_folder, source, codes), self.task.source_dictionary),
            Codec(load_tokenizer(self.text_folder, target, codes), self.task.target_dictionary),
        )

    def frame(self, direction: Direction | None = None) -> Frame:
        """The tokens around its text, by default in the direction that it was loaded for."""
        return frame_of(self.setup.settings, self.task, direction)


@contextmanager
def _without_fairseq_notes() -> Iterator[None]:
    """Importing fairseq makes the whole program log at the level INFO. A level that the caller gave it stays."""
    logger = logging.getLogger("fairseq")
    level = logger.level
    logger.setLevel(level or max(logger.getEffectiveLevel(), logging.WARNING))
    try:
        yield
    finally:
        logger.setLevel(level)


@_without_fairseq_notes()
def load_model(
    data: Path,
    paths: Sequence[Path],
    overrides: Mapping[str, Any] | None = None,
    languages: Asked | None = (None, None),
) -> Loaded:
    """Loads the checkpoints on the CPU, with the vocabulary in `data`.

    `languages` are the source and the target, which only a multilingual model leaves open. A caller that will not
    translate gives None.
    """
    refuse_interpolation(str(data))
    if not data.is_dir():
        raise InputError(f"there is no data folder {data}")
    check_ensemble(paths)
    overrides, loaded = {**(overrides or {}), "data": str(data), "eval_bleu": False}, None
    for path in paths:
        state = checkpoint_utils.load_checkpoint_to_cpu(str(path), overrides)
        _require_registered(path, state["cfg"])
        if loaded is None:
            setup = task_setup(state["cfg"].task)
            task = setup.build(data, languages or setup.open_direction(), state.get("task_state") or {})
            loaded = Loaded([], paths, data, state["cfg"], task, setup)
        try:
            loaded.models += checkpoint_utils.load_model_ensemble([str(path)], task=loaded.task, state=state)[0]
        except InputError as error:
            raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    assert loaded is not None
    return loaded


def _require_registered(path: Path, config: Any) -> None:
    """A checkpoint names the code that it needs, and only the user can have that loaded."""
    model, task = architecture_of(as_dict(config.model)), config.task._name
    for flag, name, known in (
        ("--arch", model, {*ARCH_MODEL_REGISTRY, *MODEL_REGISTRY}),
        ("--task", task, tasks.TASK_REGISTRY),
    ):
        if name not in known:
            raise InputError(f"{path} has a plugin's {flag} {name}; give that plugin's folder with --user-dir")


def locate(data: PathLike, path: PathLike | Sequence[PathLike] | None) -> tuple[Path, list[Path], Description | None]:
    """The folder with the vocabulary, and the checkpoints. A model folder, given alone, has a description too."""
    folder = as_path(data)
    paths = checkpoint_paths(folder, path)
    description = open_folder(folder) if is_model_folder(folder) else None
    if path is None and description is None and read_checkpoint(paths[0]).get(IN_FOLDER):
        raise InputError(f"the model folder {folder} has lost its {DESCRIPTION_NAME}")
    return _vocabulary_for(paths[0], folder), paths, description if path is None else None


def vocabulary_folder(checkpoint: Path) -> Path:
    """Where a checkpoint's vocabulary is: beside it, in the folder that it was trained on, or in its run's `data`."""
    state = read_checkpoint(checkpoint)
    trained_on = Path(utils.split_paths(as_dict(state["cfg"]["task"])["data"])[0])
    for folder in (checkpoint.parent, trained_on, checkpoint.absolute().parents[1] / "data"):
        if _has_vocabulary(found := _vocabulary_for(checkpoint, folder), state):
            return found
    raise InputError(f"the vocabulary of {checkpoint} is not in {trained_on}; export the model as a folder first")


def _vocabulary_for(checkpoint: Path, data: Path) -> Path:
    """`data`, or the folder in which `prepare` has kept the checkpoint's vocabulary since."""
    if not (earlier := sorted(data.glob(f"{EARLIER_VOCABULARY}*"))):
        return data
    state = read_checkpoint(checkpoint)
    return next((folder for folder in (data, *earlier) if _has_vocabulary(folder, state)), data)


def _has_vocabulary(folder: Path, state: Mapping[str, Any]) -> bool:
    names = [path.stem.partition(".")[2] or None for path in folder.glob("dict*.txt")]
    settings = Namespace(**as_dict(state["cfg"]["task"]))
    tags = task_setup(settings).language_tags() if usual_task(settings._name) in SETUPS else []
    symbols = {(*load_dictionary(folder, name).symbols, *tags) for name in names}
    digests = {digest for pair in product(symbols, repeat=2) for digest in vocabulary_digests(*pair)}
    return bool(digests) and model_flags(state).get("vocabulary_digest") in {None, *digests}
