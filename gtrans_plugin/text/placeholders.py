"""The symbols that stand for a copied span in what a model reads and writes."""

import re

from .words import is_unspaced

PLACEHOLDERS = tuple(f"⟦{number}⟧" for number in range(1, 9))
PLACEHOLDER = re.compile("|".join(PLACEHOLDERS))


def set_off(before: str, placeholder: str, after: str) -> str:
    """The placeholder with spaces toward the words beside it, so that these keep their usual subwords."""
    left = before[-1:].strip() and not is_unspaced(before[-1])
    right = after[:1].isalnum() and not is_unspaced(after[0])
    return (" " if left else "") + placeholder + (" " if right else "")
