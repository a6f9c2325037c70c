"""Imports hydra and fairseq with stand-ins for what Python and torch have dropped, then repairs fairseq."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from . import standard_library


@contextmanager
def _python_for_hydra() -> Iterator[None]:
    with standard_library.hashable_configs(), standard_library.find_module(), standard_library.typing_io():
        yield
        if getattr(import_module("hydra"), "__version__", "").startswith("1.0."):
            # hydra loads its parser and scans its plugins on first use: make that now, while the stand-ins are there.
            import_module("hydra.core.override_parser.overrides_parser")
            import_module("hydra.core.plugins").Plugins.instance()


@contextmanager
def _jit_script() -> Iterator[None]:
    """fairseq decorates a few helpers with `torch.jit.script`, which warns in torch 2.14 and is gone in 2.16.

    They are left as plain Python, with the same results.
    """
    import torch

    with standard_library.temporary_attribute(torch.jit, "script", lambda function: function, replaces=True):
        yield


class HydraLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with _python_for_hydra():
            super().exec_module(module)


class FairseqLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        # hydra's stand-ins again: another import hook, such as pytest's, may load it instead of ours.
        with _jit_script(), _python_for_hydra():
            super().exec_module(module)

        from .repairs import REPAIRS

        for repair in REPAIRS:
            repair()


LOADERS = {"hydra": HydraLoader, "fairseq": FairseqLoader}


def repairing_spec(name: str, finders: Iterable[Any]) -> ModuleSpec | None:
    """The spec that `finders` give for the package, with our loader in it."""
    for finder in finders:
        spec: ModuleSpec | None = finder.find_spec(name, None)
        if spec is not None:
            if spec.origin is not None:
                spec.loader = LOADERS[name](name, spec.origin)
            return spec
    return None
