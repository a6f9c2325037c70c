"""How a language that is new to a published model is named to it."""

import re

from .languages import base_language

CODE = re.compile(r"[a-z]{2,3}(?:[_-][A-Za-z]{2,4})*")


def is_name(symbols: str) -> bool:
    """Tells the pieces of a name, such as `▁French`, from a tag."""
    return re.sub("[▁ ]", "", symbols).isalpha()


def name_of(language: str) -> str:
    """Gives a language's English name, or else its code."""
    import langcodes

    code = base_language(language)
    name = langcodes.Language.get(code).language_name("en") if code else ""
    return language if not name or name.startswith("Unknown") else name


def tag_like(tag: str, language: str) -> str:
    """Spells a language's tag as another is: `__hsb__` after `__cs__`, and `hsb_Latn` after `ces_Latn`."""
    import langcodes

    if re.fullmatch(r"[a-z]{3}_[A-Z][a-z]{3}", tag) and base_language(language) and langcodes.tag_is_valid(language):
        full = langcodes.Language.get(language).maximize()
        return f"{full.to_alpha3()}_{full.script}"
    if CODE.fullmatch(tag) or not CODE.search(tag):  # a bare code could be a subword too
        return f"{language}_XX"
    return CODE.sub(language, tag, count=1)
