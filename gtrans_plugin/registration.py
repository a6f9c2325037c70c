"""Joins this package to fairseq: the models, the repairs, and what we add inside fairseq's commands.

It runs inside the first `import fairseq`, which one of our own modules may be in the middle of. So each package
that is imported here starts by importing fairseq, before any of its modules is half loaded.
"""

from . import criterions, models, optim, tasks  # noqa: F401  (importing them registers them)
from .compat.patching import apply_wrappers
from .compat.table import apply_repairs
from .hooks.table import HOOKS


def register() -> None:
    """It is called again as each of fairseq's decoding commands is imported, for that command's own functions."""
    apply_repairs()
    apply_wrappers(HOOKS)
