"""Older behaviour of Python's standard library, put back only while fairseq and hydra are imported."""

import dataclasses
import sys
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import FileFinder
from typing import Any


@contextmanager
def temporary_attribute(owner: object, name: str, stand_in: object, replaces: bool = False) -> Iterator[None]:
    """Gives `owner` an attribute for a while. One that it has stays, unless the stand-in `replaces` it."""
    own = getattr(owner, name, None)
    if own is None or replaces:
        setattr(owner, name, stand_in)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


@contextmanager
def hashable_configs() -> Iterator[None]:
    """Python 3.11+: `ValueError: mutable default` on `import fairseq`.

    fairseq and hydra 1.0 use config instances as dataclass defaults, which must now be hashable.
    """
    process_class = dataclasses._process_class  # type: ignore[attr-defined]

    def process_hashable_class(cls: type, *args: Any, **kwargs: Any) -> type:
        processed = process_class(cls, *args, **kwargs)
        if cls.__module__.startswith(("fairseq.", "hydra.")) and processed.__hash__ is None:
            processed.__hash__ = object.__hash__
        return processed

    dataclasses._process_class = process_hashable_class  # type: ignore[attr-defined]
    try:
        yield
    finally:
        dataclasses._process_class = process_class  # type: ignore[attr-defined]


@contextmanager
def find_module() -> Iterator[None]:
    """Python 3.12+: `'FileFinder' object has no attribute 'find_module'` in hydra 1.0's plugin scan."""
    with temporary_attribute(FileFinder, "find_module", lambda finder, name: finder.find_spec(name).loader):
        yield


@contextmanager
def typing_io() -> Iterator[None]:
    """Python 3.13: `No module named 'typing.io'` in antlr4 4.8, hydra 1.0's parser."""
    if "typing.io" in sys.modules:
        yield
        return
    sys.modules["typing.io"] = typing
    try:
        yield
    finally:
        del sys.modules["typing.io"]
