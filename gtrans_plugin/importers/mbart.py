"""mBART-50: pre-LN with learned positions. It tags English as `en_XX`."""

import re
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..text.symbols import SPECIAL
from .bart_like import BartLike, own_tags, tagged_on_both_sides
from .options import ImportOptions
from .published import Published
from .subwords import normalisation_of, scored_pieces
from .translators import Languages, Leaving, by_usual_code

TAG = re.compile(r"([a-z]{2,3})_[A-Z]{2}")


class MBart50(BartLike):
    architecture, model_class = "imported_mbart", "MBartForConditionalGeneration"
    has_output_bias = True

    def languages(self, published: Published, options: ImportOptions) -> Languages:
        tokenizer = published.tokenizer
        if not isinstance(tokenizer, published.transformers.MBart50Tokenizer):
            raise InputError(f"{published.name} has a {type(tokenizer).__name__}, and only mBART-50's is supported")
        words = dict.fromkeys([*tokenizer.lang_code_to_id, *tokenizer.get_added_vocab()])
        found = [tag for word in words if (tag := TAG.fullmatch(word))]
        return tagged_on_both_sides(
            published, options, by_usual_code([tag[1] for tag in found], [tag[0] for tag in found])
        )

    def tokenizer(self, leaving: Leaving, scratch: Path) -> Any:
        """Its class can start only with one of the first 50 languages, though it can be set to any later."""
        pieces = [one for one in scored_pieces(leaving.source) if one[0] not in SPECIAL]
        tags = set(leaving.config.prefixes.languages.values())
        last = [word for word in leaving.dictionary.symbols if word in tags or word == "<mask>"]
        scores = dict.fromkeys(SPECIAL, 0.0) | dict(pieces) | dict.fromkeys(last, 0.0)
        tokenizer = leaving.transformers.MBart50Tokenizer(
            vocab=list(scores.items()), **normalisation_of(leaving.source)
        )
        for side, tag in own_tags(leaving).items():
            if tag in tokenizer.lang_code_to_id:
                setattr(tokenizer, side, tag)
                tokenizer.init_kwargs[side] = tag
        return tokenizer
