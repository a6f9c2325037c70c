"""M2M-100 and NLLB are one pre-LN network with two tokenisers. They tag English as `__en__` and as `eng_Latn`."""

import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..text.subwords import MODEL_FILE
from ..text.symbols import SPECIAL
from .bart_like import BartLike, own_tags, tagged_on_both_sides
from .options import ImportOptions
from .published import Published
from .subwords import merges_of, normalisation_of
from .translators import Languages, Leaving, by_usual_code
from .vocabulary import is_unused

TAG = re.compile(r"__([\w-]+)__|([a-z]{2,3}_[A-Z][a-z]{3})")


class M2M100(BartLike):
    architecture, model_class = "imported_m2m_100", "M2M100ForConditionalGeneration"

    def languages(self, published: Published, options: ImportOptions) -> Languages:
        tokenizer = published.tokenizer
        words = dict.fromkeys([*getattr(tokenizer, "lang_token_to_id", ()), *tokenizer.get_added_vocab()])
        if not (found := [tag for word in words if (tag := TAG.fullmatch(word))]):
            raise InputError(f"the tokeniser of {published.name} has no language tags")
        tags = by_usual_code([tag[1] or tag[2] for tag in found], [tag[0] for tag in found])
        return tagged_on_both_sides(published, options, tags)

    def tokenizer(self, leaving: Leaving, scratch: Path) -> Any:
        tags = set(leaving.config.prefixes.languages.values())
        return _m2m_tokenizer(leaving, tags, scratch) if "__en__" in tags else _nllb_tokenizer(leaving, tags)


def _m2m_tokenizer(leaving: Leaving, tags: set[str], scratch: Path) -> Any:
    """Its class has fixed lists of languages, whose tags follow the words. A further tag must be one of the words."""
    lists = import_module("transformers.models.m2m_100.tokenization_m2m_100").FAIRSEQ_LANGUAGE_CODES
    listed = {name: {f"__{code}__": code for code in codes} for name, codes in lists.items()}
    name = max((name for name in listed if tags.issuperset(listed[name])), key=lambda name: len(listed[name]))
    words = [word for word in leaving.dictionary.symbols if word not in listed[name] and not is_unused(word)]
    (scratch / "vocab.json").write_text(json.dumps({word: index for index, word in enumerate(words)}))
    (scratch / MODEL_FILE).write_bytes(leaving.source.SerializeToString())
    languages = {side: listed[name].get(tag) for side, tag in own_tags(leaving).items()}
    files = str(scratch / "vocab.json"), str(scratch / MODEL_FILE)
    return leaving.transformers.M2M100Tokenizer(*files, language_codes=name, **languages)


def _nllb_tokenizer(leaving: Leaving, tags: set[str]) -> Any:
    pieces = [one.piece for one in leaving.source.pieces]
    ordered_tags = [word for word in leaving.dictionary.symbols if word in tags]
    words = {word: index for index, word in enumerate(dict.fromkeys([*SPECIAL, *pieces, *ordered_tags]))}
    return leaving.transformers.NllbTokenizer(
        vocab=words,
        merges=merges_of(leaving.source),
        extra_special_tokens=ordered_tags,
        **own_tags(leaving),
        **normalisation_of(leaving.source),
    )
