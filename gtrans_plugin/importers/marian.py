"""Marian's models, which OPUS-MT publishes: post-LN, with subwords for each side and a joint vocabulary."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..text.languages import usual_codes
from ..text.symbols import SPECIAL
from .bart_like import BartLike
from .family import Flags
from .options import LANGUAGE, ImportOptions
from .published import Published
from .subwords import Subwords, read_subwords, with_symbols
from .translators import Languages, Leaving, by_usual_code, chosen

TAG = re.compile(r">>([\w-]+)<<")
FILES = ("source.spm", "target.spm", "vocab.json")
# `transformers` makes a normaliser of punctuation, and then never calls it.
warnings.filterwarnings("ignore", "Recommended: pip install sacremoses")


class Marian(BartLike):
    architecture, model_class = "imported_marian", "MarianMTModel"
    has_output_bias = True

    def flags(self, published: Published) -> Flags:
        published.require(share_encoder_decoder_embeddings=(True,))
        return super().flags(published)

    def subwords(self, published: Published) -> tuple[Subwords, Subwords]:
        words = [
            word for word in published.tokenizer.encoder if word and word not in SPECIAL and not TAG.fullmatch(word)
        ]
        source, target = (read_subwords(published, name) for name in FILES[:2])
        return with_symbols(source, (word for word in words if len(word) == 1)), with_symbols(target, words)

    def languages(self, published: Published, options: ImportOptions) -> Languages:
        """A model reads all its source languages alike, so they go under one name. Several targets have a tag each."""
        tokenizer = published.tokenizer
        source = _named(published, "--source-lang", options.source_lang, tokenizer.source_lang)
        found = [tag for word in tokenizer.encoder if (tag := TAG.fullmatch(word))]
        if not found:
            return Languages(
                [source], [_named(published, "--target-lang", options.target_lang, tokenizer.target_lang)], "", {}
            )
        tags = by_usual_code([tag[1] for tag in found], [tag[0] for tag in found])
        targets = chosen(published, "--target-lang", options.target_lang, [code for code in tags if code != source])
        return Languages([source], targets, "{target}", tags)

    def tokenizer(self, leaving: Leaving, scratch: Path) -> Any:
        _, pad, end, unknown, *others = leaving.dictionary.symbols
        words = {word: index for index, word in enumerate([end, unknown, *others, pad])}
        contents = (leaving.source.SerializeToString(), leaving.target.SerializeToString(), json.dumps(words).encode())
        for name, content in zip(FILES, contents, strict=True):
            (scratch / name).write_bytes(content)
        source, target = leaving.directions[0]
        languages = {"source_lang": source, "target_lang": None if leaving.directions[1:] else target}
        return leaving.transformers.MarianTokenizer(*(str(scratch / name) for name in FILES), **languages)


def _named(published: Published, flag: str, given: str | None, own: str | None) -> str:
    if given is None and not LANGUAGE.allows(own):
        raise InputError(f"{published.name} does not name its one language on that side: give {flag}")
    return given or usual_codes([str(own)])[0]
