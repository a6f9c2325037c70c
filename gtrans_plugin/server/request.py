"""The fields of a request to `/translate`, as LibreTranslate names them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ..errors import InputError
from ..options import WHOLE, Kind, Options, flag, one_of
from ..text.lines import require_text, require_texts

# These two raise their own errors, which say what is wrong with a text and do not quote it.
TEXTS = Kind("a text or a list of texts", lambda q: list(require_texts(_as_list(q), "q")) is not None, {})
LANGUAGE = Kind("a language's code", lambda code: require_text(code, "a language") is not None, {})


@dataclass
class TranslationRequest(Options):
    q: Any = flag(None, TEXTS, "the text to translate, or a list of texts")
    source: str = flag(None, LANGUAGE, "the text's language, or `auto` where only one is translated into the target")
    target: str = flag(None, LANGUAGE, "the language to translate into")
    format: str = flag("text", one_of("text", "html"), "tags are copied in either")
    alternatives: int = flag(0, WHOLE, "how many other translations to give, up to four")

    @classmethod
    def from_fields(cls, given: Mapping[str, Any]) -> "TranslationRequest":
        """A form gives each value as text. Clients send other fields too, which LibreTranslate also passes over."""
        values = {item.name: given.get(item.name) for item in fields(cls)}
        required = [item.name for item in fields(cls) if item.default is None]
        if missing := [name for name in required if values[name] is None]:
            raise InputError(f"missing {missing[0]} parameter")
        if isinstance(count := values["alternatives"], str) and count[:9].isdecimal():
            values["alternatives"] = int(count[:9])
        return cls.from_mapping(
            {name: value for name, value in values.items() if value or name in required}, "the request"
        )

    @property
    def texts(self) -> list[str]:
        return _as_list(self.q)


def _as_list(q: Any) -> list[Any]:
    return q if isinstance(q, list) else [q]
