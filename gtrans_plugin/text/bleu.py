"""sacreBLEU's BLEU, with the tokeniser that suits the language."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import regex
from sacrebleu.metrics import BLEU

from ..errors import InputError
from .languages import base_language
from .words import UNSPACED

BY_LANGUAGE = (
    dict.fromkeys(["zh", "yue", "wuu", "lzh"], "zh")
    | {"ja": "ja-mecab", "ko": "ko-mecab"}
    | dict.fromkeys(["th", "lo", "km", "my", "bo", "dz"], "char")
)
# What each needs, the extra of sacreBLEU's that installs it, and what serves without it.
MECAB = {"ja-mecab": ("MeCab", "ja", "char"), "ko-mecab": ("mecab_ko", "ko", "13a")}
SAMPLED_LINES = 1000


def bleu_for(references: Sequence[str], language: str | None, tokenize: str | None = None, **options: Any) -> BLEU:
    """It does not warn of tokenised text, which is for its caller to judge."""
    chosen = choose_tokenizer(references, language, tokenize)
    try:
        options["force"] = True
        return BLEU(tokenize=chosen, **options)
    except (ImportError, RuntimeError, OSError) as error:  # it lacks a package, or cannot download its model
        raise InputError(f"--tokenize {chosen}: {' '.join(str(error).split())}") from None


def choose_tokenizer(references: Sequence[str], language: str | None, tokenize: str | None = None) -> str:
    """`tokenize` if given, or else the usual one, or its stand-in. This serves to compare a run with itself."""
    if tokenize:
        return tokenize
    usual = _usual_tokenizer(references, language)
    return MECAB[usual][2] if _is_missing(usual) else usual


def require_tokenizer(references: Sequence[str], language: str | None, tokenize: str | None = None) -> str:
    """The tokeniser for a score that is to be reported. One that would give a misleading BLEU is refused."""
    usual = _usual_tokenizer(references, language)
    if not tokenize and _is_missing(usual):
        raise InputError(
            f"the usual BLEU of this language needs {usual}: run pip install 'sacrebleu[{MECAB[usual][1]}]', "
            "or count characters with --tokenize char"
        )
    chosen = tokenize or usual
    split = bleu_for(references, language, chosen).tokenizer
    if is_unspaced_text([split(line) for line in _sample(references)]):
        raise InputError(
            f"the references have no spaces between their words, and the tokeniser {chosen} puts none there, "
            f"so BLEU would be near 0; give --tokenize {_tokenizer_for_script(references) or 'char'}"
        )
    return chosen


def is_unspaced_text(lines: Sequence[str]) -> bool:
    """Whether most letters are of a script without spaces, and nobody has put spaces between the words."""
    sample = _sample(lines)
    text = " ".join(sample)
    unspaced = len(regex.findall(f"[{UNSPACED}]", text))
    letters, spaces = len(regex.findall(r"[\p{L}\p{M}]", text)), sum(line.count(" ") for line in sample)
    return 2 * unspaced > letters and unspaced > 5 * spaces


def _usual_tokenizer(references: Sequence[str], language: str | None) -> str:
    """The language's; or, for text without spaces, its script's."""
    return BY_LANGUAGE.get(base_language(language) or "") or _tokenizer_for_script(references) or "13a"


def _is_missing(tokenizer: str) -> bool:
    return tokenizer in MECAB and not find_spec(MECAB[tokenizer][0])


def _sample(lines: Sequence[str]) -> Sequence[str]:
    return lines[:: len(lines) // SAMPLED_LINES + 1]


def _tokenizer_for_script(lines: Sequence[str]) -> str | None:
    if not is_unspaced_text(lines):
        return None
    text = "".join(_sample(lines))
    han, kana = (len(regex.findall(script, text)) for script in (r"\p{Han}", r"[\p{Hiragana}\p{Katakana}]"))
    return "ja-mecab" if 10 * kana > len(text) else "zh" if 4 * han > len(text) else "char"
