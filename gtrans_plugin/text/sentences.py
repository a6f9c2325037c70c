"""Splits a paragraph into sentences, with sentencex."""

from itertools import accumulate, pairwise

import regex
import sentencex

from .spans import gaps, literal_spans

_MAY_END_INSIDE = regex.compile(r"[^\p{Sentence_Terminal}…]*+.[^\p{L}\p{N}]*+.")  # a stop, and later a letter
# The splitter starts no sentence with a digit, for the sake of `No. 5`. After a longer word it is shown a capital.
_NUMBER_AFTER_STOP = regex.compile(r"(?<=\p{L}{5}\. )\d")


def split_sentences(line: str, language: str | None) -> list[str]:
    """The sentences of a tidy line, each with the space after it: joined, they are the line.

    `language` is a code such as `de`, and chooses the abbreviations. No link or tag is cut.
    """
    if not _MAY_END_INSIDE.match(line):
        return [line]
    spans = literal_spans(line)
    # The splitter sees a link as a word, and a tag or an emoji as white space.
    masks = [("X" + "x" * (len(one.output) - 1)) if one.is_word else " " * len(one.output) for one in spans]
    masked = "".join(line[start:end] + mask for (start, end), mask in zip(gaps(line, spans), [*masks, ""], strict=True))
    masked = _NUMBER_AFTER_STOP.sub("X", masked)
    inside = {place for span in spans for place in range(span.start + 1, span.end)}
    openings = {span.start for span in spans if not span.is_word and span.depth > 0}

    cuts = []
    for start in accumulate(map(len, sentencex.segment(language or "en", masked)[:-1])):
        end = start
        while end and masked[end - 1] == " ":
            end -= 1
        # What sticks to the sentence's end stays with it, as `</b>` does.
        breaks = (at for at in range(end, start) if at not in inside and (line[at] == " " or at in openings))
        cut = next(breaks, start)
        cut += line[cut : cut + 1] == " "
        if end and (cut > end or not line[end - 1].isascii()) and cut not in inside:  # not the dot of `notes.TXT`
            cuts.append(cut)
    return [line[start:end] for start, end in pairwise([0, *cuts, len(line)]) if start < end]
