"""`--from`: a model as the start of a run, with its own vocabulary and settings."""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..loading.borrowing import BorrowedWeights
from ..models.matching import as_dict, own_config
from ..models.tuning import PartialTuning
from ..store.checkpoint import UNUSED_COPY, model_flags, read_checkpoint
from ..store.folder import MODEL_NAME, open_folder, require_model_folder
from ..store.vocabulary import load_codec
from ..text.languages import closest_language
from .published import folder_of
from .settings import Settings

# In weights. A large model costs more to translate with and to save than a short run can often afford, and a huge one
# would not fit in a small machine's memory with an optimiser's state.
LARGE, HUGE = 2 * 10**7, 3 * 10**8
SIDES = ("source", "target")


class StartingModel:
    """`languages` are the corpus's. `own_languages` are the model's, whose tokenisers the two sides start with."""

    def __init__(self, folder: Path, languages: tuple[str, str], like: str | None = None) -> None:
        require_model_folder(folder, "--from")
        self.folder, self.description, self.languages = folder, open_folder(folder), languages
        if self.description.task != "translation":
            raise InputError(f"--from {folder} is for --task {self.description.task}, and only translation is tuned")
        self.sides = (self.description.source_languages, self.description.target_languages)
        self.state = read_checkpoint(folder / MODEL_NAME)
        self.flags = model_flags(self.state)
        tensors = [value for name, value in self.state["model"].items() if not UNUSED_COPY.search(name)]
        self.weights = sum({value.data_ptr(): value.numel() for value in tensors}.values())  # a tied table counts once

        found = list(map(closest_language, languages, self.sides))
        self.new_languages = [language for language, own in zip(languages, found, strict=True) if own is None]
        prefixes = f"{self.flags.get('source_prefix')} {self.flags.get('target_prefix')}"
        self.named = list(json.loads(self.flags.get("language_symbols") or "{}"))
        # Those that the model's prompt or tags must name, and cannot yet.
        self.unnamed_languages = [
            language
            for language, side in zip(languages, SIDES, strict=True)
            if f"{{{side}}}" in prefixes and not closest_language(language, self.named)
        ]
        self.like = like and self._related(like)
        self.own_languages = [
            own or (self.like if self.like and self.like in side else side[0])
            for own, side in zip(found, self.sides, strict=True)
        ]
        is_swapped = all(map(closest_language, languages, self.sides[::-1])) and len(self.new_languages) == 2
        if is_swapped and self.description.has_one_direction and not like:
            own = self.own_languages
            raise InputError(
                f"--from {folder} translates {' to '.join(own)}, not {' to '.join(languages)}; if you do mean to turn "
                f"it round, add --like {own[0]}"
            )

    @classmethod
    def of(cls, settings: Settings) -> "StartingModel | None":
        return cls(folder_of(settings.from_model), settings.languages, settings.like) if settings.from_model else None

    @property
    def direction(self) -> dict[str, Any]:
        """Gives the options with which a model of many directions is opened for this one."""
        return {f"{side}_lang": language for side, language in zip(SIDES, self.own_languages, strict=True)}

    def loading(self) -> AbstractContextManager[object]:
        """Within it, a large model's weights stay in their file, which saves their memory and a random start."""
        return BorrowedWeights() if self.is_large else nullcontext()

    def knows(self, language: str) -> bool:
        """Tells whether the model has read or written a language, so that its vocabulary suits it."""
        return closest_language(language, {*self.sides[0], *self.sides[1]}) is not None

    @property
    def is_large(self) -> bool:
        return self.weights >= LARGE

    @property
    def is_huge(self) -> bool:
        return self.weights >= HUGE

    @property
    def takes_adapters(self) -> bool:
        return isinstance(own_config(self.flags), PartialTuning)

    @property
    def optimizer(self) -> str | None:
        """Names the one that it was trained with here. An imported model has none."""
        return self._section("optimizer").get("_name")

    @property
    def rate(self) -> float:
        return self._section("optimization")["lr"][0]

    @property
    def dropout(self) -> float:
        return self.flags.get("dropout") or 0.0

    @property
    def label_smoothing(self) -> float:
        """With another than its own, a model would spend its updates on the sharpness of its predictions."""
        return self._section("criterion").get("label_smoothing") or 0.0

    def _related(self, like: str) -> str:
        if not self.new_languages:
            raise InputError(f"--like has no use, since {self.folder} translates {' to '.join(self.languages)} already")
        sides = (side for side, one in zip(self.sides, self.languages, strict=True) if one in self.new_languages)
        choices = self.named if self.unnamed_languages else [language for side in sides for language in side]
        if not (found := closest_language(like, choices)):
            new = " and ".join(self.new_languages)
            raise InputError(f"--like {like}: in {self.folder}, {new} can start only from {', '.join(choices)}")
        return found

    def _section(self, name: str) -> dict[str, Any]:
        return as_dict(self.state["cfg"].get(name))


def missing_characters(folder: Path, language: str, characters: Iterable[str]) -> list[str]:
    codec, ordered = load_codec(folder, language), sorted(characters)
    return [one for one, ids in zip(ordered, codec.encode(ordered), strict=True) if codec.dictionary.unk() in ids]
