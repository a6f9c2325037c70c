"""A number keeps its meaning: the target's reader finds the same value, with the same unit and the same millions."""

from collections.abc import Iterator

import regex

from ...text.amounts import Notation, notation
from ...text.marked import Edit, Marked, Span
from ...text.numbers import DIGIT, Number, find_numbers
from . import SERIOUS, Fault, Languages, quoted

NEAR = 30  # letters after a number, among which its unit or its scale is looked for
_UNIT = regex.compile(r"\s?(?P<unit>%|°[CF]?|(?:[kcmµ]?[mgl]|[kMGT](?:i?B|Wh?|Hz)|ms)(?![\w'\u2019-]))")
_ADDRESS = regex.compile(r"(?:(?:1\d\d|2[0-4]\d|25[0-5]|[1-9]\d?)(?:\.|$)){4}")
_LETTERS = regex.compile(r"\p{L}*+")
_WORD_AFTER = regex.compile(r"[\s-]?(\p{L}*+)")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if not DIGIT.search(source.prose):
        return
    own, target = (notation(side.language) for side in languages)
    found = find_numbers(result.prose)
    for number in find_numbers(source.prose):
        if twin := next((other for other in found if number.equals(other)), None):
            found.remove(twin)
            yield from _lost_unit(number, source, twin, result)
            if own and target:
                yield from _misread_marks(number, own, twin, target)
                yield from _wrong_scale(number, source, own, twin, result, target)


def _misread_marks(number: Number, own: Notation, twin: Number, target: Notation) -> Iterator[Fault]:
    """`1.500` is 1500 in German and 1.5 in English. A point before other than three digits may be a version's."""
    written, copied = (one.text.lstrip("-\u2212") for one in (number, twin))
    value = own.read(written)
    if value is None or value == target.read(copied) or _ADDRESS.fullmatch(written) or not copied.isascii():
        return
    whole, fraction = value
    is_grouped = len(written) > len(whole) + len(fraction) + bool(fraction)
    may_be_thousands = len(fraction) == 3 and len(whole) <= 3 and whole != "0"
    if not is_grouped and (not fraction or (own.decimal_mark == "." and not may_be_thousands)):
        return
    if may_be_thousands and own.decimal_mark == ",":  # many write the English way in such a language
        yield Fault(f"the number {quoted(written)} may mean thousands or thousandths", 0.5)
    elif "".join(DIGIT.findall(copied)) == whole + fraction:
        edit = Edit(twin.end - len(copied), twin.end, target.write(whole, fraction, is_grouped))
        yield Fault(f"the number {quoted(written)} would be misread", SERIOUS, (edit,))


def _lost_unit(number: Number, source: Marked, twin: Number, result: Marked) -> Iterator[Fault]:
    """A symbol may be spelled out or be in another script, but its first letter tells that it is there."""
    if not (found := _UNIT.match(source.prose, number.end)):
        return
    unit, word = found["unit"], _WORD_AFTER.match(result.prose, twin.end)[1]
    is_spelled = word[:1].lower() == unit[0].lower() and len(word) > len(unit) + 1
    is_other_script = word and not regex.match(r"\p{Latin}", word)
    if not (unit in result.prose[max(twin.start - 2, 0) : twin.end + NEAR] or is_spelled or is_other_script):
        amount = source.text[number.start : found.end()]
        yield Fault(f"the unit of {quoted(amount)} is missing", 2, hide=(Span(number.start, found.end(), amount),))


def _wrong_scale(
    number: Number, source: Marked, own: Notation, twin: Number, result: Marked, target: Notation
) -> Iterator[Fault]:
    scale = source.prose.startswith(" ", number.end) and own.scale_pattern.match(source.prose, number.end + 1)
    if not scale or not (word := target.scale_words.get(scale.lastgroup[1:])):
        return
    reason = f"the amount {quoted(source.text[number.start : scale.end()])} has changed"
    found = target.scale_pattern.search(result.prose, twin.end, twin.end + NEAR)
    glued = _LETTERS.match(result.prose, twin.end)[0]
    if found and found.start() == twin.end + 1:
        is_untranslated = found[0] == scale[0] != found[found.lastgroup]
        if is_untranslated or found.lastgroup != scale.lastgroup:
            yield Fault(reason, SERIOUS, (Edit(found.start(), found.end(), word),))
    elif not found and len(glued) not in (1, 2):  # as in `2bn`
        yield Fault(reason, SERIOUS, (Edit(twin.end, twin.end + len(glued), f" {word}"),), is_last_resort=True)
