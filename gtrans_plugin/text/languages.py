"""Language codes as people write them: `de`, `pt-BR`, `zh_Hant`, `eng_Latn`."""

import re

from ..errors import InputError

# After a hyphen, a script is `Hant` and a region is `BR` or `419`. So only a language is in lower case.
_CODE = r"\w+(?:-(?:[A-Z][a-z]{3}|[A-Z]{2}|\d{3}))*"


def split_pair(pair: str) -> tuple[str, str]:
    """`pt-BR-en` -> `pt-BR` and `en`"""
    found = re.fullmatch(r"(\w+)-(\w+)", pair) or re.fullmatch(rf"({_CODE})-(?=[a-z])({_CODE})", pair)
    if not found:
        raise InputError(f"{pair!r} is not a pair like de-en or pt-BR-en; a region is in capitals, or after a _")
    return found[1], found[2]


def base_language(code: str | None) -> str | None:
    """The shortest code of the language alone, as `zh` for `cmn_Hans`. None if the code is no language's."""
    import langcodes  # it takes a while, and most commands have no use for it

    try:
        return langcodes.Language.get(code or "").prefer_macrolanguage().language
    except ValueError:
        return None


def choose_languages(
    sources: list[str], targets: list[str], reads_source_tag: bool, source: str | None, target: str | None
) -> tuple[str, str]:
    """A multilingual model's direction. Unless it reads a tag for the source, any source will do."""
    if target is None and len(targets) == 1:
        target = targets[0]
    if source is None and (not reads_source_tag or len(sources) == 1):
        source = next((language for language in sources if language != target), sources[0])
    if target is None or target not in targets:
        raise InputError(f"the model is multilingual: give --target-lang, one of {', '.join(targets)}")
    if source is None or source not in sources:
        raise InputError(f"the model is multilingual: give --source-lang, one of {', '.join(sources)}")
    return source, target
