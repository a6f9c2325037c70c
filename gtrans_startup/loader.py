"""Imports hydra and fairseq with the loans in place, then applies the lasting repairs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from . import loans


@contextmanager
def _hydra_loans() -> Iterator[None]:
    with loans.hashable_configs(), loans.find_module(), loans.typing_io():
        yield
        if getattr(import_module("hydra"), "__version__", "").startswith("1.0."):
            # hydra loads its parser and scans its plugins on first use: make that now, while the loans hold.
            import_module("hydra.core.override_parser.overrides_parser")
            import_module("hydra.core.plugins").Plugins.instance()


class HydraLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with _hydra_loans():
            super().exec_module(module)


class FairseqLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        # hydra's loans again: another import hook, such as pytest's, may load it instead of ours.
        with loans.jit_script(), _hydra_loans():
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
