"""The folders that are served, by direction."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..documents.job import Approval, Message
from ..errors import InputError
from ..inference.batches import BATCH_SENTENCES
from ..inference.lines import Lines
from ..inference.memory import Memory
from ..inference.results import Translation
from ..inference.steps import batch_by_batch
from ..inference.translator import BUFFER_SIZE, Translator
from ..store.folder import MODEL_NAME, open_folder, require_model_folder
from .languages import Direction, Languages
from .queues import BATCH_CHARACTERS, Pause

MOST_LOADED = 8  # for each folder: a multilingual model under torch is loaded once for each direction
MOST_LOADED_BYTES = 4 * 10**9  # of one folder's weights, so a large model is kept for fewer directions


class Models:
    def __init__(self, folders: Sequence[Path], files: Mapping[str, Sequence[str]], **options: Any) -> None:
        """`options` are `Translator`'s, and so are the keys of `files`, whose values are like `de-en=terms.tsv`.

        Each folder and file is used once here, so a bad one is found before any request.
        """
        self.options = options
        self.folders: dict[Direction, Path] = {}
        for folder in folders:
            for direction in _directions(folder):
                if self.folders.setdefault(direction, folder) != folder:
                    raise InputError(f"{self.folders[direction]} and {folder} both translate {' to '.join(direction)}")
        self.languages = Languages(self.folders)
        self.files = {name: _by_direction(f"--{name}", given, list(self.folders)) for name, given in files.items()}

        first = {folder: direction for direction, folder in reversed(self.folders.items())}
        tried = dict.fromkeys([*first.values(), *(direction for own in self.files.values() for direction in own)])
        self._loading = threading.Lock()
        self._cached = lru_cache(sum(map(_most_loaded, folders)))(self._load)
        for direction in tried:
            self.translate(direction, 1, ["a"])

    def translate(
        self, direction: Direction, nbest: int, texts: Sequence[str], pause: Pause = int
    ) -> list[list[Translation]]:
        """Each text's translations, best first. Its line breaks stay."""
        with self._loading:
            lines, _ = self._cached(direction, nbest)
        return list(lines.translate(texts, BUFFER_SIZE, pause))

    def approvals(self, direction: Direction, messages: Iterable[Message]) -> dict[Message, Approval]:
        """What the direction's memory has for a document's whole messages."""
        if direction not in self.files.get("memory", {}):
            return {}
        with self._loading:
            _, memory = self._cached(direction, 1)
        return memory.approvals(messages) if memory else {}

    def _load(self, direction: Direction, nbest: int) -> tuple[Lines, Memory | None]:
        own = {name: paths[direction] for name, paths in self.files.items() if direction in paths}
        if not own:
            own["columns"] = None
        own |= {"source_lang": direction[0], "target_lang": direction[1], "nbest": nbest}
        translator = Translator(self.folders[direction], **self.options | own)
        scale = translator.engine.batch_scale
        search = batch_by_batch(translator.lines.search, scale * BATCH_CHARACTERS, scale * BATCH_SENTENCES)
        return replace(translator.lines, search=search), translator.memory


def _most_loaded(folder: Path) -> int:
    weights = folder / MODEL_NAME
    return max(1, min(MOST_LOADED, MOST_LOADED_BYTES // weights.stat().st_size)) if weights.is_file() else MOST_LOADED


def _directions(folder: Path) -> list[Direction]:
    require_model_folder(folder, advice="`gtrans export --format onnx` or `folder` makes one")
    about = open_folder(folder)
    directions = [(a, b) for a in about.source_languages for b in about.target_languages if a != b]
    if not directions:
        raise InputError(f"{folder} holds a model for --task {about.task}, which does not translate")
    return directions


def _by_direction(flag: str, given: Sequence[str], directions: Sequence[Direction]) -> dict[Direction, Any]:
    """Among several directions a file must name its own, or its columns might be read the wrong way round."""
    named = {"-".join(direction): direction for direction in directions}
    paths: dict[Direction, Any] = {}
    for value in given:
        pair, _, path = value.partition("=")
        if pair not in named or not path:
            if len(directions) > 1:
                raise InputError(
                    f"{flag} {value}: name the file's direction, as in {flag} {next(iter(named))}=FILE; "
                    f"the server has {', '.join(named)}"
                )
            pair, path = next(iter(named)), value
        if named[pair] in paths:
            raise InputError(f"{flag} is given twice for {pair}")
        paths[named[pair]] = Path(path)
    return paths
