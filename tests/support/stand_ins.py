"""The text pipeline around stand-in models, whose output is known exactly."""

import io
import re
from functools import cache

import regex
import sentencepiece

from gtrans_plugin.inference.checks import Languages, all_checks
from gtrans_plugin.inference.drafts import Judge
from gtrans_plugin.inference.lines import Lines
from gtrans_plugin.inference.results import Hypothesis
from gtrans_plugin.inference.sentences import Sentences
from gtrans_plugin.text.casing import Casing
from gtrans_plugin.text.codec import Codec
from gtrans_plugin.text.glossary import Glossary
from gtrans_plugin.text.lexicon import Lexicon
from gtrans_plugin.text.subwords import learn_subwords
from gtrans_plugin.text.tokenizers import SentencePiece

ALPHABET = "abcdefghijklmnopqrstuvwxyzäöüß ABCDEFGHIJKLMNOPQRSTUVWXYZÄ 0123456789 .,!?'\"-():/@"
WORDS = {"Ein": "A", "Eine": "A", "ein": "a", "eine": "a", "Hund": "dog", "Frau": "woman", "und": "and", "mit": "with"}
WORDS |= {"läuft": "runs", "liest": "reads", "sieht": "sees", "Buch": "book", "Straße": "street", "Hunde": "dogs"}
COMMON = ["ein", "eine", "und", "mit", "die", "a", "and", "the"]


@cache
def codec(placeholders=False, normalization="nfc", extra=""):
    """Each common word is one subword, and every other word is spelled out."""
    from fairseq.data import Dictionary

    text = [*ALPHABET, *extra, *COMMON * 50]
    model = learn_subwords(
        iter(text), 102 + len(extra) + 8 * placeholders, 1, 1, "subword", normalization, placeholders
    )
    tokenizer, dictionary = SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=model)), Dictionary()
    dictionary.add_from_file(io.StringIO("".join(f"{symbol} 1\n" for symbol in tokenizer.symbols[4:])))
    return Codec(tokenizer, dictionary)


def lexicon(language, vocabulary=None):
    words = [*WORDS, "Geburtstag", "Schnee", "Kind"] if language == "de" else [*WORDS.values(), "Berlin"]
    usual = [word for word in (*words, *COMMON) if word not in ("Ein", "Eine", "A")]
    return Lexicon(vocabulary or codec(True), language, Casing(usual, [], starts_in_lower_case=False))


def word_by_word(text):
    """It stops after one sentence, and garbles links, as a small model does."""
    words = re.sub(
        r"\w+", lambda word: WORDS.get(word[0], WORDS.get(word[0].lower(), word[0])), text.replace("://", " ")
    )
    return re.split(r"(?<=[^\d][.!]) ", words[:1].upper() + words[1:] if text[:1].isupper() else words)[0]


def lines_for(model=word_by_word, vocabulary=None, *, pair=("de", "en"), glossary=None, keep=(), **rules):
    """`model` gives a text or a list of texts, best first, each alone or with its score."""
    vocabulary, copies = vocabulary or codec(True), rules.get("copies", True)

    def search(texts):
        for place, text in enumerate(texts):
            assert vocabulary.can_spell(text) or not copies, text
            found = model(text)
            scored = [
                (one, -0.1) if isinstance(one, str) else one for one in ([found] if isinstance(found, str) else found)
            ]
            yield {place: [Hypothesis(one, score, score * (len(one) + 1), len(one) + 1) for one, score in scored]}

    terms = glossary and Glossary([(number, *row) for number, row in enumerate(glossary.items(), 1)], "terms.tsv")
    languages = Languages(*(lexicon(language, vocabulary) for language in pair))
    judge = Judge(languages, all_checks() if rules.get("checks", True) else [], list(map(regex.compile, keep)), copies)
    fits = rules.get("fits", lambda _: True)
    return Lines(search, Sentences(judge, terms, rules.get("count", 1), False, fits, rules.get("splits", True), True))


def result(line, *args, **options):
    return next(lines_for(*args, **options).translate([line], 10, int))[0]


def translate(line, *args, **options):
    return result(line, *args, **options).text
