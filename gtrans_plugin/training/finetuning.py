"""`--from`: a model folder as the start of a run, with its own vocabulary and settings."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..models.inheritance import inherited_settings
from ..models.matching import as_dict
from ..store.checkpoint import UNUSED_COPY, read_checkpoint
from ..store.folder import MODEL_NAME, is_model_folder, open_folder
from ..store.vocabulary import load_codec
from ..text.languages import base_language

RATE_SHARE = 0.4  # of the rate that the model was trained at
HIGHEST_RATES = {"muon": 2e-3, "fused_adam": 5e-4}
USUAL_PADDING = {"left_pad_source": True, "left_pad_target": False}  # each flag gives the other side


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
        """Muon only for weights that it shaped."""
        return "muon" if self._section("optimizer").get("_name") == "muon" else "fused_adam"

    @property
    def rate(self) -> float:
        return round(min(RATE_SHARE * self._section("optimization")["lr"][0], HIGHEST_RATES[self.optimizer]), 7)

    def settings(self) -> dict[str, Any]:
        """The flags that build the model again, and pad as it was trained."""
        task = self._section("task")
        padding = {name: task.get(name, usual) != usual for name, usual in USUAL_PADDING.items()}
        return {"arch": self.description.architecture, **inherited_settings(self.state), **padding}

    def missing_characters(self, language: str, characters: Iterable[str]) -> list[str]:
        codec, ordered = load_codec(self.folder, language), sorted(characters)
        return [one for one, ids in zip(ordered, codec.encode(ordered), strict=True) if codec.dictionary.unk() in ids]

    def _section(self, name: str) -> dict[str, Any]:
        return as_dict(self.state["cfg"].get(name))
