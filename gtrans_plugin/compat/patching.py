"""How a function of fairseq's is replaced."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from operator import attrgetter
from typing import Any

Wrapper = tuple[str, str, Callable[..., Any]]  # a module, a function's path in it, and what takes its place

_applied: set[Wrapper] = set()


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces `owner.name` with `wrapper`, which gets the original as its first argument."""
    is_classmethod = isinstance(inspect.getattr_static(owner, name), classmethod)
    original = getattr(owner, name).__func__ if is_classmethod else getattr(owner, name)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, classmethod(replacement) if is_classmethod else replacement)


def apply_wrappers(table: Iterable[Wrapper]) -> None:
    """Applies those that are not yet in place. A command's wait until it is imported, which changes the logging."""
    for row in table:
        module_name, path, wrapper = row
        is_command = module_name.startswith("fairseq_cli")
        module = loaded_command(module_name) if is_command else import_module(module_name)
        owner, _, name = path.rpartition(".")
        if row not in _applied and (not is_command or hasattr(module, name)):
            wrap(attrgetter(owner)(module) if owner else module, name, wrapper)
            _applied.add(row)


def loaded_command(name: str) -> Any:
    """The module of a fairseq command if it is loaded, as a script or with `python -m`."""
    main = sys.modules.get("__main__")
    return main if getattr(getattr(main, "__spec__", None), "name", None) == name else sys.modules.get(name)
