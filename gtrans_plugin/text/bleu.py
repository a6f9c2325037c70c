"""sacreBLEU's BLEU, with the tokeniser that suits the language."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import regex
from sacrebleu.metrics import BLEU

from ..errors import InputError
from .languages import base_language
from .words import UNSPACED

logger = logging.getLogger(__name__)

BY_LANGUAGE = (
    dict.fromkeys(["zh", "yue", "wuu", "lzh"], "zh")
    | {"ja": "ja-mecab", "ko": "ko-mecab"}
    | dict.fromkeys(["th", "lo", "km", "my", "bo", "dz"], "char")
)
# What each needs, the extra of sacreBLEU's that installs it, and what serves without it.
MECAB = {"ja-mecab": ("MeCab", "ja", "char"), "ko-mecab": ("mecab_ko", "ko", "13a")}
SAMPLED_LINES = 1000


def bleu_for(references: Sequence[str], language: str | None, tokenize: str | None = None, **options: Any) -> BLEU:
    chosen = choose_tokenizer(references, language, tokenize)
    try:
        return BLEU(tokenize=chosen, **{"force": chosen == "none", **options})
    except (ImportError, RuntimeError, OSError) as error:  # it lacks a package, or cannot download its model
        raise InputError(f"--tokenize {chosen}: {' '.join(str(error).split())}") from None


def choose_tokenizer(references: Sequence[str], language: str | None, tokenize: str | None = None) -> str:
    """`tokenize` if given, or else the language's; or, for text without spaces, its script's."""
    by_script = _tokenizer_for_script(references)
    chosen = tokenize or BY_LANGUAGE.get(base_language(language) or "") or by_script or "13a"
    if not tokenize and chosen in MECAB and not find_spec(MECAB[chosen][0]):
        _, extra, other = MECAB[chosen]
        logger.warning("BLEU's tokeniser is %s; the usual %s needs pip install 'sacrebleu[%s]'", other, chosen, extra)
        chosen = other
    elif by_script and not (tokenize or language):
        logger.warning("the references have no spaces between their words, so BLEU's tokeniser is %s", chosen)
    elif by_script and chosen in ("13a", "intl", "none"):
        logger.warning("the references have no spaces between their words, so %s gives a BLEU near 0", chosen)
    return chosen


def is_unspaced_text(lines: Sequence[str]) -> bool:
    """Whether most letters are of a script without spaces, and nobody has put spaces between the words."""
    text = " ".join(lines[:: len(lines) // SAMPLED_LINES + 1])
    unspaced = len(regex.findall(f"[{UNSPACED}]", text))
    return 2 * unspaced > len(regex.findall(r"[\p{L}\p{M}]", text)) and unspaced > 5 * (
        text.count(" ") - min(len(lines), SAMPLED_LINES)
    )


def _tokenizer_for_script(lines: Sequence[str]) -> str | None:
    if not is_unspaced_text(lines):
        return None
    text = "".join(lines[:: len(lines) // SAMPLED_LINES + 1])
    han, kana = (len(regex.findall(script, text)) for script in (r"\p{Han}", r"[\p{Hiragana}\p{Katakana}]"))
    return "ja-mecab" if 10 * kana > len(text) else "zh" if 4 * han > len(text) else "char"
