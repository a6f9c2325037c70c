"""Shows a model text in capitals, Title Case or lower case as ordinary text, and gives the result that case back."""

from enum import Enum

import regex

from .casing import WORD
from .layout import ends_sentence
from .lexicon import Lexicon
from .marked import BLANK, Edit, Marked

SHORT_WORD = 3  # a headline may leave words up to this length in lower case
_CAPITALS = regex.compile(r"\p{Lu}{4,}")
_INNER_CAPITAL = regex.compile(r"\p{Ll}\p{Lu}")  # as in `iPhone`
_NO_VOWEL = regex.compile(r"[B-DF-HJ-NP-TV-XZ]{2,}")


class Style(Enum):
    ORDINARY = "ordinary"
    CAPITALS = "capitals"
    TITLE = "every word starts with a capital"
    HEADLINE = "the long words start with a capital, which is an English habit"
    LOWER = "no capitals, even where the language wants them"
    LOWER_START = "only the first capital is missing"


def to_ordinary(sentence: Marked, lexicon: Lexicon, is_piece: bool = False) -> tuple[Marked, Style]:
    """The sentence as the model's training text would have had it, and the style that it was in."""
    prose = sentence.prose
    if not lexicon.has_capitals:
        return sentence.rewritten(lexicon.lower), Style.CAPITALS if prose.isupper() else Style.ORDINARY
    words = list(WORD.finditer(prose))
    is_sentence = (is_piece or (ends_sentence(prose) and not prose.endswith(".."))) and not prose.startswith(BLANK)
    style = _style([word[0] for word in words], is_sentence, lexicon) if words else Style.ORDINARY
    if style is Style.ORDINARY:
        capitals = [word for word in words if _CAPITALS.fullmatch(word[0])] if _CAPITALS.search(prose) else []
        is_shouted = capitals and all(_is_shouted(word[0], lexicon) for word in capitals)
        return _recased(sentence, capitals, words, lexicon) if is_shouted else sentence, style
    if style is Style.CAPITALS:  # `FTP` can be no word
        ordinary = [word for word in words if not _NO_VOWEL.fullmatch(word[0]) or lexicon.is_known(word[0])]
        return _recased(sentence, ordinary, words, lexicon), style
    if style is Style.LOWER_START:
        words = words[:1]
    elif style in (Style.TITLE, Style.HEADLINE):  # `NATO` and `McCain` are as their writer meant them
        return _recased(sentence, [word for word in words if word[0][1:] == word[0][1:].lower()], words, lexicon), style
    return _recased(sentence, words, words, lexicon), style


def in_style(translation: Marked, style: Style, source: Marked, lexicon: Lexicon) -> Marked:
    """`lexicon` is the target language's. Spans stay as they are, but for a glossary's term among capitals."""
    if style is Style.ORDINARY:
        return translation
    if style is Style.LOWER:
        return translation.rewritten(lexicon.lower)
    if style is Style.CAPITALS:
        terms = (span for span in translation.spans if span.kind == "term" and not _INNER_CAPITAL.search(span.output))
        edits = (Edit(span.start, span.end, Marked.span(lexicon.upper(span.output), "term")) for span in terms)
        return translation.edited(edits).rewritten(lexicon.upper)
    words = list(WORD.finditer(translation.prose))
    if style is Style.LOWER_START:
        first = words[0][0] if words else ""
        is_copied = first in WORD.findall(source.text)[1:]
        if not first.istitle() or is_copied or not lexicon.usual(first).islower():
            return translation
        return translation.edited([Edit(words[0].start(), words[0].end(), lexicon.lower(first))])
    if style is Style.HEADLINE:
        words = [word for word in words if len(word[0]) > SHORT_WORD and lexicon.language == "en"]
    return translation.edited(Edit(word.start(), word.end(), lexicon.capitalised(word[0])) for word in words)


def _style(words: list[str], is_sentence: bool, lexicon: Lexicon) -> Style:
    first, *others = words
    if all(word.replace("ß", "").isupper() for word in words):
        is_acronym = all(len(word) <= SHORT_WORD or lexicon.is_known_in_capitals(word) for word in words)
        return Style.ORDINARY if is_acronym and len(words) <= 2 else Style.CAPITALS
    if first[0].islower():
        return _lower_style(words, is_sentence, lexicon)
    if any(word[0].islower() and len(word) > SHORT_WORD for word in others):
        return Style.ORDINARY
    raised = [word for word in others if word.istitle() and lexicon.is_known(word) and lexicon.usual(word).islower()]
    if raised and not any(word[0].islower() for word in others):
        return Style.TITLE if lexicon.capitalises_nouns or any(map(lexicon.is_common, raised)) else Style.HEADLINE
    return Style.HEADLINE if raised and not lexicon.capitalises_nouns else Style.ORDINARY


def _lower_style(words: list[str], is_sentence: bool, lexicon: Lexicon) -> Style:
    """A label or a program's message is in lower case by custom, so only a sentence, or a noun, lacks its capitals."""
    lacks_capitals = all(map(str.islower, words)) and any(
        len(word) > 1 and not lexicon.usual(word).islower() for word in words
    )
    if lacks_capitals and (is_sentence or lexicon.capitalises_nouns):
        return Style.LOWER
    expects_capital = lexicon.expects_first_capital and (is_sentence or lexicon.capitalises_nouns or lexicon.casing)
    return Style.LOWER_START if expects_capital and words[0].islower() else Style.ORDINARY


def _is_shouted(word: str, lexicon: Lexicon) -> bool:
    """A known word that is in capitals for emphasis alone."""
    return lexicon.is_known(word) and not lexicon.is_known_in_capitals(word)


def _recased(sentence: Marked, changed: list[regex.Match], words: list[regex.Match], lexicon: Lexicon) -> Marked:
    edits = []
    for word in changed:
        form = lexicon.usual(word[0])
        starts_sentence = word is words[0] and not any(map(str.isalnum, sentence.text[: word.start()]))
        is_initial = len(word[0]) == 1 and sentence.text.startswith("-", word.end())  # as in `T-Shirt`
        if (
            starts_sentence
            and (lexicon.expects_first_capital or (word[0][0].isupper() and ends_sentence(sentence.text)))
        ) or is_initial:
            form = lexicon.capitalised(form)
        edits.append(Edit(word.start(), word.end(), form))
    return sentence.edited(edits)
