"""Hides spans of a sentence from the model, and puts them back into its translation."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import regex

from .marked import Marked, Span
from .placeholders import PLACEHOLDER, PLACEHOLDERS, set_off
from .words import TOKEN, is_unspaced, space_between

_PLACEHOLDER_APART = regex.compile(f"({PLACEHOLDER.pattern})")
_TARGET_WORD = regex.compile(r"\w+(?:['\u2019-]\w+)*")
_SPACES = regex.compile(" {2,}")


@dataclass(frozen=True, eq=False)
class Group:
    """Hidden spans with no word between them, which share one placeholder."""

    spans: list[Span]
    sentence: str

    @property
    def start(self) -> int:
        return self.spans[0].start

    @property
    def end(self) -> int:
        return self.spans[-1].end

    @cached_property
    def is_word(self) -> bool:
        return any(span.is_word for span in self.spans)

    @cached_property
    def depth(self) -> int:
        return sum(span.depth for span in self.spans)

    def output(self) -> Marked:
        parts: list[Marked | str] = []
        for span, end in zip(self.spans, [self.start, *(one.end for one in self.spans)], strict=False):
            parts += [self.sentence[end : span.start]]
            parts += [span.output if span.kind == "word" else Marked.span(span.output, span.kind, span.origin)]
        return Marked.join(parts)


def grouped(sentence: str, spans: Iterable[Span]) -> list[Group]:
    """Spans are neighbours across a space, or across marks alone, as in `%s/%s`. A span inside another is dropped."""
    runs: list[list[Span]] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        last = runs[-1][-1] if runs else None
        if last and span.start < last.end:
            continue
        between = sentence[last.end : span.start] if last else ""
        is_near = between in ("", " ") or (len(between) < 3 and not any(c.isalnum() or c == " " for c in between))
        if last and is_near and "term" not in (span.kind, last.kind):
            runs[-1].append(span)
        else:
            runs.append([span])
    return [Group(run, sentence) for run in runs]


def partners(groups: Sequence[Group]) -> dict[Group, Group]:
    """Each opening tag's closing one, and the other way round."""
    found: dict[Group, Group] = {}
    open_tags = []
    for group in groups:
        if group.depth > 0:
            open_tags.append(group)
        elif group.depth < 0 and open_tags:
            opening = open_tags.pop()
            found |= {opening: group, group: opening}
    return found


class Masked:
    """`source` is a sentence with placeholders for its spans, or without the spans if the model knows none."""

    def __init__(self, sentence: str, spans: Iterable[Span], has_placeholders: bool) -> None:
        self.sentence, self.groups = sentence, grouped(sentence, spans)
        self.slots: dict[str, Group] = {}
        self.source = sentence
        if not self.groups:
            return
        ranked = sorted(self.groups, key=lambda group: not group.is_word)  # if there are too few, words need them most
        slots = sorted(ranked[: len(PLACEHOLDERS) if has_placeholders else 0], key=lambda group: group.start)
        self.slots = dict(zip(PLACEHOLDERS, slots, strict=False))
        symbols = {group: symbol for symbol, group in self.slots.items()}

        texts = [sentence[start:end] for start, end in self._gaps()]
        parts = texts[:1]
        for group, before, after in zip(self.groups, texts, texts[1:], strict=False):
            if group not in symbols:
                parts.append(" " if before[-1:].isalnum() and after[:1].isalnum() and group.depth == 0 else "")
            else:
                parts.append(symbols[group] if group.is_word else set_off(before, symbols[group], after))
            parts.append(after)
        source = " ".join("".join(parts).split())
        self.source = source if len(symbols) == len(self.groups) else regex.sub(r" ([.,])(?!\S)", r"\1", source)

    @property
    def has_words(self) -> bool:
        """Whether anything is left for a model to translate."""
        return any(character.isalpha() for start, end in self._gaps() for character in self.sentence[start:end])

    def without_model(self) -> Marked:
        texts = [self.sentence[start:end] for start, end in self._gaps()]
        return Marked.join(
            [texts[0], *(x for g, t in zip(self.groups, texts[1:], strict=True) for x in (g.output(), t))]
        )

    def restore(self, translation: str) -> tuple[Marked, list[Group]]:
        """The translation with each span once, and those that the model gave no place."""
        if not self.groups and "⟦" not in translation:
            return Marked(translation), []
        places: dict[Group, int] = {}
        text, *others = _PLACEHOLDER_APART.split(translation)
        for symbol, after in zip(others[::2], others[1::2], strict=True):
            if symbol in self.slots and self.slots[symbol] not in places:
                places[self.slots[symbol]] = len(text)
            elif after[:1] in (".", ",") and len(text) not in places.values():
                text = text.removesuffix(" ")
            text += after
        guessed = self._guess_places([group for group in self.groups if group not in places], text)
        places |= guessed
        for opening, closing in partners(self.groups).items():
            if opening.start < closing.start and places[opening] > places[closing]:
                places[opening], places[closing] = places[closing], places[opening]
        return self._assemble(text, places, set(guessed)), list(guessed)

    def _gaps(self) -> Iterable[tuple[int, int]]:
        starts, ends = (group.start for group in self.groups), (group.end for group in self.groups)
        return zip([0, *ends], [*starts, len(self.sentence)], strict=True)

    def _guess_places(self, groups: list[Group], text: str) -> dict[Group, int]:
        """Each goes after the same share of the words as in the source."""
        if not groups:
            return {}
        source = [
            word.start()
            for start, end in self._gaps()
            for word in TOKEN.finditer(self.sentence, start, end)
            if word[0][0].isalnum()
        ]
        words = [word for word in _TARGET_WORD.finditer(text) if not is_unspaced(word[0][0])]
        words = words if " " in text.strip() else [word for word in TOKEN.finditer(text) if word[0][0].isalnum()]
        places = {}
        for group in groups:
            before = round(len(words) * bisect_left(source, group.start) / max(len(source), 1))
            opens = group.depth > 0 and not group.is_word and before < len(words)
            places[group] = words[before].start() if opens else words[before - 1].end() if before else 0
        return places

    def _assemble(self, text: str, places: dict[Group, int], guessed: set[Group]) -> Marked:
        ordered = sorted(places, key=lambda group: (places[group], group.start))
        bounds = [places[group] for group in ordered]
        before, *others = (text[start:end] for start, end in zip([0, *bounds], [*bounds, len(text)], strict=True))
        parts: list[Marked | str] = []
        previous = ""
        for group, after in zip(ordered, others, strict=True):
            output = group.output()
            is_first = not parts and not before.strip()
            if group.spans[0].kind == "term" and is_first and self.sentence[:1].isupper():
                term = output.text
                output = Marked.span(term[0].upper() + term[1:] if term.split()[0].islower() else term, "term")
            sticks_left, sticks_right = self._sticks(group)
            if sticks_left:
                before = before.rstrip(" ")
            elif (group in guessed or not group.is_word or (before or previous)[-1:].isalnum()) and not _opens(before):
                before += space_between(before or previous, output.text)
            if sticks_right:
                after = after.lstrip(" ")
            elif after[:1].isalnum() and (group in guessed or self._ends_word(group)):
                after = space_between(output.text, after) + after
            parts += ["" if is_first else _SPACES.sub(" ", before), output]
            before, previous = after, output.text
        last = _SPACES.sub(" ", before).rstrip()
        return Marked.join([*parts, last if parts else last.lstrip()])

    def _ends_word(self, group: Group) -> bool:
        return not group.is_word or not self.sentence[group.end : group.end + 1].isalnum()

    def _sticks(self, group: Group) -> tuple[bool, bool]:
        """Whether a tag, an emoji or a bracket touches the text to its left and right, as it did in the source."""
        first, last = group.spans[0], group.spans[-1]
        left = first.output[0] in ")]" or (not first.is_word and first.depth <= 0)
        right = last.output[-1] in "([" or (not last.is_word and last.depth >= 0)
        before, after = self.sentence[group.start - 1 : group.start], self.sentence[group.end : group.end + 1]
        return left and bool(before.strip()), right and bool(after.strip())


def _opens(text: str) -> bool:
    return bool(regex.match(r"[\p{Ps}“«]", text[-1:]))
