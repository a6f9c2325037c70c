"""Rewrites a training pair as users' text may be and a corpus seldom is, so that it is still a true translation.

Each variation gives the pair back as it is where it does not apply.
"""

import string
from collections.abc import Callable, Sequence
from random import Random

import regex

from .lexicon import Lexicon
from .words import TOKEN, UNSPACED, space_between

Pair = tuple[str, str]
Variation = Callable[[Pair, Sequence[Lexicon], Random], Pair]

WORDS_PER_TYPO = 10
STEM = 4  # letters, by which a name is known in another form
_LONG_WORD = regex.compile(rf"\b[\p{{L}}--[{UNSPACED}]]{{{STEM},}}\b", regex.V1)
_CASED_WORD = regex.compile(r"\p{Cased}{3,}")
_END_MARK = regex.compile(r"(?<=[^\p{Sentence_Terminal}\s])\s*\p{Sentence_Terminal}$")
_OPENING_MARK = regex.compile("[¿¡]")
_NUMBER = regex.compile(r"[1-9][0-9]+")
_NAME = regex.compile(r"\p{Lu}\p{Ll}{2,}")


def in_capitals(pair: Pair, lexicons: Sequence[Lexicon], random: Random) -> Pair:
    """If the source's script has no capitals, nothing would tell the model to write them."""
    source, target = (lexicon.upper(side) for lexicon, side in zip(lexicons, pair, strict=True))
    return (source, target) if sum(map(str.isupper, source)) > sum(map(str.isalpha, source)) / 2 else pair


def with_typos(pair: Pair, lexicons: Sequence[Lexicon], random: Random) -> Pair:
    """Only the source gets them. A word that the target has too is spared, or the model would learn to alter names."""
    source, target = pair
    copied = target.casefold()
    words = [word for word in _LONG_WORD.finditer(source) if word[0][:STEM].casefold() not in copied]
    letters = "".join(word[0][1:] for word in words)
    chosen = random.sample(words, min(len(words), 1 + len(words) // WORDS_PER_TYPO))
    for word in sorted(chosen, key=lambda word: -word.start()):
        at = random.randrange(word.start() + 1, word.end() - 1)
        first, second = source[at], source[at + 1]
        slips = (second + first, second, first + first + second, random.choice(letters) + second)
        source = source[:at] + random.choice([slip for slip in slips if slip != first + second]) + source[at + 2 :]
    return source, target


def without_end_marks(pair: Pair, lexicons: Sequence[Lexicon], random: Random) -> Pair:
    source, target = (_END_MARK.sub("", side) for side in pair)
    return pair if source == pair[0] or target == pair[1] or _OPENING_MARK.search(source + target) else (source, target)


def with_copied_text(pair: Pair, lexicons: Sequence[Lexicon], random: Random) -> Pair:
    """A name or a number that both sides have is replaced. Otherwise a new one goes before or after both sentences."""
    name = _random_name(pair, random)
    sources, targets = ([*TOKEN.finditer(side)] for side in pair)
    words = [token[0] for token in sources], [token[0] for token in targets]
    shared = [
        word
        for word in words[0]
        if words[0].count(word) == 1 == words[1].count(word)
        and (_NUMBER.fullmatch(word) or (name and word != words[0][0] and _NAME.fullmatch(word)))
    ]
    if shared:
        old = random.choice(shared)
        new = _number_like(old, random) if old.isdigit() else name
        source, target = sources[words[0].index(old)], targets[words[1].index(old)]
        return _replaced(source, new), _replaced(target, new)
    kinds = [str(random.randrange(10 ** random.randint(1, 6))), _random_code(random), name]
    new = random.choice([text for text in kinds if text])
    if random.random() < 0.5:
        return f"{new}: {pair[0]}", f"{new}: {pair[1]}"
    return _before_end_mark(pair[0], f"({new})"), _before_end_mark(pair[1], f"({new})")


def _random_name(pair: Pair, random: Random) -> str:
    """Joins parts of two of the pair's words. Between two scripts a name is not copied, so there is none."""
    sides = [_CASED_WORD.findall(side.lower()) for side in pair]
    source, target = (set("".join(words)) for words in sides)
    if 2 * len(source & target) <= max(len(source), len(target)):
        return ""
    first, second = (random.choice(words) for words in sides)
    return (first[: random.randint(2, 4)] + second[-random.randint(2, 5) :]).capitalize()


def _number_like(number: str, random: Random) -> str:
    """Keeps the length, and the ending, with which the words around it may agree."""
    if len(number) > 2:
        return f"{random.randrange(10 ** (len(number) - 3), 10 ** (len(number) - 2))}{number[-2:]}"
    return f"1{random.randint(1, 9)}" if number[0] == "1" else f"{random.randint(2, 9)}{number[1]}"  # teens stay teens


def _random_code(random: Random) -> str:
    letters = "".join(random.choices(string.ascii_uppercase, k=random.randint(1, 3)))
    return f"{letters}{random.choice(['', '-'])}{random.randrange(10 ** random.randint(1, 4))}"


def _replaced(token: regex.Match, new: str) -> str:
    return token.string[: token.start()] + new + token.string[token.end() :]


def _before_end_mark(sentence: str, addition: str) -> str:
    body = _END_MARK.sub("", sentence)
    return body + space_between(body, addition) + addition + sentence[len(body) :]


# By the option of `Augmentation` that gives each one's share.
VARIATIONS: dict[str, Variation] = {
    "capitals_share": in_capitals,
    "typo_share": with_typos,
    "unpunctuated_share": without_end_marks,
    "copy_share": with_copied_text,
}
