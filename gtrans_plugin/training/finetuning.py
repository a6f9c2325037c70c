"""`--from`: a model folder as the start of a run, with its own vocabulary and settings."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..models.matching import as_dict
from ..store.checkpoint import UNUSED_COPY, model_flags, read_checkpoint
from ..store.folder import MODEL_NAME, is_model_folder, open_folder
from ..store.vocabulary import load_codec
from ..text.languages import base_language

RATE_SHARE = 0.4  # of the rate that the model was trained at
HIGHEST_RATES = {"muon": 2e-3, "fused_adam": 5e-4}


class StartingModel:
    def __init__(self, folder: Path, languages: tuple[str, str]) -> None:
        if not is_model_folder(folder):
            raise InputError(f"--from {folder} is not a model folder; `gtrans export --format folder` makes one")
        self.folder, self.description = folder, open_folder(folder)
        if self.description.task != "translation":
            raise InputError(f"--from {folder} is for --task {self.description.task}, and only translation is tuned")
        own = (self.description.source_languages[0], self.description.target_languages[0])
        if any((base_language(a) or a) != (base_language(b) or b) for a, b in zip(own, languages, strict=True)):
            raise InputError(f"--from {folder} translates {' to '.join(own)}, not {' to '.join(languages)}")
        self.state = read_checkpoint(folder / MODEL_NAME)

    @property
    def weights(self) -> int:
        tensors = [value for name, value in self.state["model"].items() if not UNUSED_COPY.search(name)]
        return sum({value.data_ptr(): value.numel() for value in tensors}.values())  # a tied table counts once

    @property
    def optimizer(self) -> str:
        """Returns Muon for weights that Muon trained, and Adam for all others."""
        return "muon" if self._section("optimizer").get("_name") == "muon" else "fused_adam"

    @property
    def rate(self) -> float:
        return round(min(RATE_SHARE * self._section("optimization")["lr"][0], HIGHEST_RATES[self.optimizer]), 7)

    @property
    def dropout(self) -> float:
        return model_flags(self.state).get("dropout") or 0.0

    def missing_characters(self, language: str, characters: Iterable[str]) -> list[str]:
        codec, ordered = load_codec(self.folder, language), sorted(characters)
        return [one for one, ids in zip(ordered, codec.encode(ordered), strict=True) if codec.dictionary.unk() in ids]

    def _section(self, name: str) -> dict[str, Any]:
        return as_dict(self.state["cfg"].get(name))
