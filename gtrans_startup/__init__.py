"""Makes fairseq 0.12.2 start on today's Python and PyTorch.

`gtrans_startup.pth` runs `install` in every interpreter, so this module stays small and does nothing
until fairseq or hydra is imported. It lives outside `gtrans_plugin` because importing that package here would
clash with a `--user-dir` that names another copy of it.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow the start of every interpreter
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


class FairseqFinder:
    """An import hook that hands fairseq, and the hydra that it requires, to loaders that repair them.

    hydra can come first: `fairseq-hydra-train` imports it before fairseq.
    """

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in ("fairseq", "hydra"):
            return None

        from .loader import repairing_spec

        return repairing_spec(name, [finder for finder in sys.meta_path if finder is not FairseqFinder])


def install() -> None:
    """Repairs fairseq when it is imported, unless `GTRANS_NO_COMPAT=1`."""
    if os.environ.get("GTRANS_NO_COMPAT") != "1" and FairseqFinder not in sys.meta_path:
        sys.meta_path.insert(0, FairseqFinder)
