"""`--teacher`: the model folder whose translations a student learns."""

from pathlib import Path
from typing import Any

from ..errors import InputError
from ..store.folder import MODEL_NAME, ONNX_NAME, is_onnx_folder, open_folder, require_model_folder
from ..text.languages import closest_language
from .settings import Settings


class Teacher:
    def __init__(self, folder: Path, languages: tuple[str, str]) -> None:
        require_model_folder(folder, "--teacher")
        about = open_folder(folder)
        sides = about.source_languages, about.target_languages
        if not all(sides):
            raise InputError(f"--teacher {folder} is for --task {about.task}, and does not translate")
        source, target = map(closest_language, languages, sides)
        if source is None or target is None:
            known = " to ".join(", ".join(codes) for codes in sides)
            raise InputError(f"--teacher {folder} translates {known:.300}, not {' to '.join(languages)}")
        self.folder, self.beam = folder, about.decoding.beam
        self.direction: dict[str, Any] = {"source_lang": source, "target_lang": target}  # for its `Translator`


def teacher_of(settings: Settings) -> Teacher | None:
    return Teacher(Path(settings.teacher), settings.languages) if settings.teacher else None


def weight_bytes(folder: Path) -> int:
    """Returns the size of the file that holds a model folder's weights."""
    return (folder / (ONNX_NAME if is_onnx_folder(folder) else MODEL_NAME)).stat().st_size
