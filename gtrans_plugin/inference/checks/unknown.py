"""The result has no unknown token, which a model writes for what its vocabulary lacks."""

from collections.abc import Iterator

import regex

from ...text.marked import Edit, Marked
from ...text.tokenizers import UNKNOWN_MARK
from . import Fault, Languages, quoted

_WORD = regex.compile(rf"[\w{UNKNOWN_MARK}]++")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if result.prose.count(UNKNOWN_MARK) <= source.prose.count(UNKNOWN_MARK):
        return
    # The source's words as the model would write them, so that a copied name can get its letters back.
    originals: dict[str, set[str]] = {}
    for word in _WORD.findall(source.prose):
        written = "".join(one if languages.target.can_spell(one) else UNKNOWN_MARK for one in word)
        if word not in result.text and written.strip(UNKNOWN_MARK):
            originals.setdefault(regex.sub(f"{UNKNOWN_MARK}+", UNKNOWN_MARK, written), set()).add(word)
    for found in _WORD.finditer(result.prose):
        if UNKNOWN_MARK in found[0]:
            words = originals.get(found[0], set())
            edits = tuple(Edit(found.start(), found.end(), word) for word in words if len(words) == 1)
            yield Fault(f"the model's vocabulary lacks what belongs at {UNKNOWN_MARK} in {quoted(found[0])}", 3, edits)
