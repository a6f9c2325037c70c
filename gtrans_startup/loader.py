"""Imports fairseq with the loans in place, then applies the lasting repairs."""

from collections.abc import Iterable
from contextlib import ExitStack
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from .loans import LOANS


class RepairingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with ExitStack() as stack:
            for loan in LOANS:
                stack.enter_context(loan())
            super().exec_module(module)

            from hydra.core.plugins import Plugins

            Plugins.instance()  # hydra scans its plugins once: make that now, while the loans hold

        from .repairs import REPAIRS

        for repair in REPAIRS:
            repair()


def repairing_spec(name: str, finders: Iterable[Any]) -> ModuleSpec | None:
    """The spec that `finders` give for fairseq, with our loader in it."""
    for finder in finders:
        spec: ModuleSpec | None = finder.find_spec(name, None)
        if spec is not None:
            if spec.origin is not None:
                spec.loader = RepairingLoader(name, spec.origin)
            return spec
    return None
