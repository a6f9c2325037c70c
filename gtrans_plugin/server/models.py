"""The folders that are served, by direction."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import langcodes

from ..errors import InputError
from ..inference.translator import BUFFER_SIZE, Translator
from ..store.folder import is_model_folder, open_folder
from ..text.languages import base_language

MOST_LOADED = 8  # for each folder: a multilingual model under torch is loaded once for each direction


class Route(NamedTuple):
    source: str
    target: str
    nbest: int = 1  # translations of each text


class Models:
    def __init__(self, folders: Sequence[Path], **options: Any) -> None:
        """`options` are `Translator`'s. Each folder translates once here, so a bad one is found before any request."""
        self.options = options
        self.folders: dict[tuple[str, str], Path] = {}
        self._translator = lru_cache(MOST_LOADED * len(folders))(self._load)
        for folder in folders:
            directions = _directions(folder)
            for direction in directions:
                if self.folders.setdefault(direction, folder) != folder:
                    raise InputError(f"{self.folders[direction]} and {folder} both translate {' to '.join(direction)}")
            self.translate(Route(*directions[0]), ["a"])

    def languages(self) -> list[dict[str, Any]]:
        codes = sorted({code for direction in self.folders for code in direction})
        return [
            {"code": code, "name": _name(code), "targets": sorted(b for a, b in self.folders if a == code)}
            for code in codes
        ]

    def direction(self, source: str, target: str) -> tuple[str, str]:
        """`auto` will do where only one language is translated into the target."""
        target = _match(target, {b for _, b in self.folders})
        sources = {a for a, b in self.folders if b == target}
        if source != "auto":
            return _match(source, sources, f" as a source for {target}"), target
        if len(sources) > 1:
            raise InputError(f"the language is not detected here: give source, one of {', '.join(sorted(sources))}")
        return sources.pop(), target

    def translate(self, route: Route, texts: Sequence[str]) -> list[list[str]]:
        """Each text's translations, best first. Its line breaks stay."""
        return [
            [one.text for one in found] for found in self._translator(route).lines.translate(texts, BUFFER_SIZE, int)
        ]

    def _load(self, route: Route) -> Translator:
        folder = self.folders[route.source, route.target]
        return Translator(folder, source_lang=route.source, target_lang=route.target, nbest=route.nbest, **self.options)


def _directions(folder: Path) -> list[tuple[str, str]]:
    if not is_model_folder(folder):
        raise InputError(f"{folder} is not a model folder; `gtrans export --format onnx` or `folder` makes one")
    about = open_folder(folder)
    directions = [(a, b) for a in about.source_languages for b in about.target_languages if a != b]
    if not directions:
        raise InputError(f"{folder} holds a model for --task {about.task}, which does not translate")
    return directions


def _match(asked: str, codes: set[str], role: str = "") -> str:
    """`en-US` finds `en`, and `pt` finds `pt-BR`, if no other code has that language."""
    if asked in codes:
        return asked
    language = base_language(asked[:40])
    kin = [code for code in codes if language and base_language(code) == language]
    if len(kin) != 1 or language not in (asked.lower(), kin[0]):
        raise InputError(f"{asked[:40]} is not supported{role}")
    return kin[0]


def _name(code: str) -> str:
    try:
        return langcodes.Language.get(code).display_name() if langcodes.tag_is_valid(code) else code
    except ValueError:
        return code
