"""Takes the copied spans out of a sentence for the model, and puts them back into its translation."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import regex

from .placeholders import PLACEHOLDER, PLACEHOLDERS, set_off
from .spans import Span, gaps
from .words import TOKEN, is_unspaced, space_between

_ENDED = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\p{Pi}\"']* ?$")


def peel(sentence: str, spans: list[Span]) -> tuple[str, str, list[Span], str]:
    """What stands before the sentence proper, that sentence and its spans, and what stands after it.

    An emoji or a tag at either end, or a link after the full stop, goes to the same end of any translation. A tag
    stays in if its partner does.
    """
    if not spans:
        return "", sentence, spans, ""
    first, last, partners = spans[0], spans[-1], _partners(spans)
    if (first.start, first.end) == (0, len(sentence)) and not first.is_term:
        return sentence, "", [], ""
    leads = first.start == 0 and not first.is_word
    trails = last.end == len(sentence) and (not last.is_word or bool(_ENDED.search(sentence, 0, last.start)))
    if not (leads and trails and partners.get(first) == last):
        leads, trails = leads and first not in partners, trails and last not in partners
    start = first.end + sentence.startswith(" ", first.end) if leads else 0
    end = last.start - sentence.endswith(" ", 0, last.start) if trails else len(sentence)
    inner = spans[leads : len(spans) - trails]
    moved = [replace(span, start=span.start - start, end=span.end - start) for span in inner]
    return sentence[:start], sentence[start:end], moved, sentence[end:]


class Masked:
    """`source` is a sentence with placeholders for its spans, or without the spans if the model knows none."""

    def __init__(self, sentence: str, spans: Sequence[Span], has_placeholders: bool) -> None:
        self.sentence, self.spans = sentence, list(spans)
        ranked = sorted(spans, key=lambda span: not span.is_word)  # if there are too few, the words need them most
        slots = sorted(ranked[: len(PLACEHOLDERS) * has_placeholders], key=lambda span: span.start)
        self.slots = dict(zip(PLACEHOLDERS, slots, strict=False))
        symbols = {span: symbol for symbol, span in self.slots.items()}

        texts = [sentence[start:end] for start, end in gaps(sentence, self.spans)]
        parts = texts[:1]
        for span, before, after in zip(spans, texts, texts[1:], strict=False):
            if span not in symbols:
                parts.append(" " if before[-1:].isalnum() and after[:1].isalnum() and span.depth == 0 else "")
            else:
                parts.append(symbols[span] if span.is_word else set_off(before, symbols[span], after))
            parts.append(after)
        source = " ".join("".join(parts).split())
        self.source = source if len(symbols) == len(spans) else regex.sub(r" ([.,])(?!\S)", r"\1", source)

    def restore(self, translation: str) -> tuple[str, int]:
        """The translation with each span once, and how many of them the model gave no place."""
        text = ""
        places: dict[Span, int] = {}
        for piece in regex.splititer(f"({PLACEHOLDER.pattern})", translation):
            if piece in self.slots:
                places.setdefault(self.slots[piece], len(text))
            elif not PLACEHOLDER.fullmatch(piece):
                text += piece
        guessed = self._guess_places([span for span in self.spans if span not in places], text)
        places |= guessed
        for opening, closing in _partners(self.spans).items():
            if opening.start < closing.start and places[opening] > places[closing]:
                places[opening], places[closing] = places[closing], places[opening]
        return self._assemble(text, places, set(guessed)), len(guessed)

    def _guess_places(self, spans: list[Span], text: str) -> dict[Span, int]:
        """Each goes after the same share of the words as in the source."""
        if not spans:
            return {}
        source = [
            word.start()
            for start, end in gaps(self.sentence, self.spans)
            for word in TOKEN.finditer(self.sentence, start, end)
            if word[0][0].isalnum()
        ]
        words = [word for word in regex.finditer(r"\w+(?:['\u2019-]\w+)*", text) if not is_unspaced(word[0][0])]
        words = words if " " in text.strip() else [word for word in TOKEN.finditer(text) if word[0][0].isalnum()]
        places = {}
        for span in spans:
            before = round(len(words) * bisect_left(source, span.start) / max(len(source), 1))
            opens = span.depth > 0 and not span.is_word and before < len(words)
            places[span] = words[before].start() if opens else words[before - 1].end() if before else 0
        return places

    def _assemble(self, text: str, places: dict[Span, int], guessed: set[Span]) -> str:
        ordered = sorted(places, key=lambda span: (places[span], span.start))
        bounds = [places[span] for span in ordered]
        first, *others = (text[start:end] for start, end in zip([0, *bounds], [*bounds, len(text)], strict=True))
        parts = [first]
        for span, after in zip(ordered, others, strict=True):
            before, output = parts.pop(), span.output
            if span.is_term and not before.strip() and not parts and self.sentence[:1].isupper():
                output = output[0].upper() + output[1:] if output.split()[0].islower() else output
            sticks_left, sticks_right = self._sticks(span)
            if sticks_left:
                before = before.rstrip(" ")
            elif span in guessed or not span.is_word or before[-1:].isalnum():
                before += space_between(before or "".join(parts[-1:]), output) * (not _opens(before))
            if sticks_right:
                after = after.lstrip(" ")
            elif after[:1].isalnum() and (span in guessed or self._ends_word(span)):
                after = space_between(output, after) + after
            parts += [before, output, after]
        return regex.sub(" {2,}", " ", "".join(parts)).strip()

    def _ends_word(self, span: Span) -> bool:
        return not span.is_word or not self.sentence[span.end : span.end + 1].isalnum()

    def _sticks(self, span: Span) -> tuple[bool, bool]:
        """Whether a tag or an emoji touches the text to its left and right, as it did in the source."""
        if span.is_word:
            return False, False
        left = span.start > 0 and self.sentence[span.start - 1] != " "
        right = span.end < len(self.sentence) and self.sentence[span.end] != " "
        return left and span.depth <= 0, right and span.depth >= 0


def _opens(text: str) -> bool:
    return bool(regex.match(r"[\p{Ps}“«]", text[-1:]))


def _partners(spans: Sequence[Span]) -> dict[Span, Span]:
    """Each opening tag's closing one, and the other way round."""
    partners: dict[Span, Span] = {}
    open_tags = []
    for span in spans:
        if (depth := span.depth) > 0:
            open_tags.append(span)
        elif depth < 0 and open_tags:
            opening = open_tags.pop()
            partners |= {opening: span, span: opening}
    return partners
