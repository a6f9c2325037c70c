"""`--from` with a model of Hugging Face's, on its hub or in a folder. It is imported once, into the user's cache."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from ..store.folder import is_model_folder

HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_hub_name(name: str, place: Callable[[str], str] = str) -> bool:
    """Tells `OWNER/NAME` from a path, whose first folder exists. `place` says where a relative path would lie."""
    return bool(HUB_NAME.fullmatch(name)) and not Path(place(name.partition("/")[0])).exists()


def folder_of(name: str) -> Path:
    """Gives the model folder that `--from` stands for, which may not be imported yet."""
    path = Path(name)
    if is_hub_name(str(name)):
        key = name.replace("/", "--")
    elif (path / "config.json").is_file() and not is_model_folder(path):
        files = sorted(
            (one.name, one.stat().st_size, one.stat().st_mtime_ns) for one in path.iterdir() if one.is_file()
        )
        key = f"{path.resolve().name}-{hashlib.sha256(ascii(files).encode()).hexdigest()[:16]}"
    else:
        return path
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gtrans", "imported", key)


def import_if_published(name: str, say: Callable[[str], object]) -> None:
    if (folder := folder_of(name)) == Path(name):
        return
    if is_model_folder(folder):
        say(f"{name} was imported into {folder} earlier")
        return
    from ..importers.huggingface import import_model  # it needs an extra

    say(f"importing {name} into {folder}")
    import_model(name, folder)
