"""Joins the translations of a text's sentences with the layout between them."""

import heapq
from collections.abc import Sequence

from ..text.layout import Part
from ..text.marked import Marked
from ..text.words import is_unspaced
from .results import Draft

Drafts = list[Draft]  # a text's translations, best first


def with_spaces_apart(sentences: Sequence[Marked]) -> list[Part]:
    """The sentences, with the space after each as a part of its own. Where they touch, that part is empty."""
    parts: list[Part] = []
    for sentence in sentences:
        end = len(sentence.prose.rstrip())
        parts += [sentence.cut(0, end), sentence.text[end:]]
    return parts if parts[-1] else parts[:-1]


def joined(parts: Sequence[Part], found: Sequence[Drafts], count: int, are_samples: bool) -> Drafts:
    """The `count` best choices of one draft for each sentence in `parts`. Samples are simply taken in their order."""
    if len(parts) == len(found) == 1:
        return found[0]
    if count == 1 or are_samples or not found:
        choices = [list(drafts) for drafts in zip(*found, strict=False)] or [[]] * count
    else:
        choices = _best_choices(found, count)
    return [_one_text(parts, drafts) for drafts in choices]


def _best_choices(found: Sequence[Drafts], count: int) -> list[Drafts]:
    paths: list[tuple[float, float, tuple | None]] = [(0.0, 0.0, None)]  # faults, cost, and a list linked backwards
    for drafts in found:
        longer = ((bad + one.rank[0], cost - one.score, (one, link)) for bad, cost, link in paths for one in drafts)
        paths = heapq.nsmallest(count, longer, key=lambda path: path[:2])
    return [_unlinked(link) for _, _, link in paths]


def _unlinked(link: tuple | None) -> Drafts:
    drafts = []
    while link:
        draft, link = link
        drafts.append(draft)
    return drafts[::-1]


def _one_text(parts: Sequence[Part], drafts: Drafts) -> Draft:
    remaining = iter(drafts)
    texts: list[Part] = [next(remaining).text if isinstance(part, Marked) else part for part in parts]
    for place, (before, gap, after) in enumerate(zip(texts, texts[1:], texts[2:], strict=False), start=1):
        if gap in ("", " ") and isinstance(before, Marked) and isinstance(after, Marked):
            texts[place] = _space_between(before, after, had_space=gap == " ")
    sentences = sum(draft.sentences for draft in drafts)
    score = sum(draft.score * draft.sentences for draft in drafts) / max(sentences, 1)
    return Draft(Marked.join(texts), score, sentences=sentences, parts=tuple(drafts)).with_doubts_of(drafts)


def _space_between(before: Marked, after: Marked, had_space: bool) -> str:
    """A space parts two sentences, but not in a script without spaces, or at a tag that had none."""
    at_a_tag = before.text.endswith(">") or after.text.startswith("<")
    return "" if not before.text or is_unspaced(before.text[-1]) or (at_a_tag and not had_space) else " "
