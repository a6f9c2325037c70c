"""The two ways in which this folder changes fairseq."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


def around(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function with the decorated one, which gets the original as its first argument."""

    def install(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, replacement)

    return install


@contextmanager
def restoring(owner: Any, name: str) -> Iterator[None]:
    """Undoes what the block does to an attribute."""
    original = getattr(owner, name)
    try:
        yield
    finally:
        setattr(owner, name, original)


def running_command(name: str) -> Any:
    """The module of a fairseq command if it is loaded, as a script or with `python -m`."""
    main = sys.modules.get("__main__")
    return main if getattr(getattr(main, "__spec__", None), "name", None) == name else sys.modules.get(name)
