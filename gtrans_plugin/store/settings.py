"""The options of translation that a model folder stores as its own defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..options import COUNT, ON_OR_OFF, SWITCH, WHOLE, Options, at_least, between, flag, number, one_of
from ..search.limits import MAX_BEAM
from ..text.subwords import Normalization

BEAM = between(1, MAX_BEAM)
PENALTY = number("a number from -10 to 10", lambda penalty: abs(penalty) <= 10)


@dataclass
class Decoding(Options):
    """How a translation is searched for."""

    beam: int = flag(5, BEAM, "how many translations the search follows at once")
    lenpen: float = flag(1.0, PENALTY, "the length penalty; a value above 1 favours long translations")
    max_len_a: float | None = flag(
        None, at_least(0), "the length limit is A times the source's subwords plus B; this is A (default: the model's)"
    )
    max_len_b: int | None = flag(None, COUNT, "the B of that limit (default: the model's)")
    no_repeat_ngram_size: int = flag(0, WHOLE, "forbid a translation to repeat any N subwords", needs_torch=True)
    # Somebody chose the limit, so a translation that reaches it is not tried again in pieces.
    firm_limit: bool = flag(False, SWITCH, None)

    def with_choices(self, given: Mapping[str, Any]) -> "Decoding":
        """Is `with_given` for a user's own settings, and so records that a length limit among them was chosen."""
        gives_limit = any(given.get(name) is not None for name in ("max_len_a", "max_len_b"))
        return replace(self.with_given(given), firm_limit=self.firm_limit or gives_limit)


@dataclass
class TextRules(Options):
    """How a line is treated on its way through the model."""

    normalization: Normalization = flag("nfc", one_of("nfc", "nfkc"), None)  # a record of what the tokeniser does
    split_sentences: bool = flag(True, ON_OR_OFF, "translate a line sentence by sentence")
    copy_spans: bool = flag(True, ON_OR_OFF, "copy links, emoji, tags, fields and words that the model cannot spell")
    checks: bool | None = flag(
        None,
        ON_OR_OFF,
        "keep the layout and the letter case, check each result against its source, and repair it "
        "(default: on, but off for a summariser)",
    )

    @property
    def runs_checks(self) -> bool:
        """By default it does, but for a model that neither splits nor copies, such as a summariser."""
        return self.split_sentences or self.copy_spans if self.checks is None else self.checks
