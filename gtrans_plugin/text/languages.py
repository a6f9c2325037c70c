"""Language codes as people write them: `de`, `pt-BR`, `zh_Hant`, `eng_Latn`."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from ..errors import InputError

# After a hyphen, a script is `Hant` and a region is `BR` or `419`. So only a language is in lower case.
_CODE = r"\w+(?:-(?:[A-Z][a-z]{3}|[A-Z]{2}|\d{3}))*"


class MissingTargetError(InputError):
    """A model has several target languages, and none was named."""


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


def closest_language(asked: str, known: Collection[str]) -> str | None:
    """The one of `known` that `asked` means: `en-US` and `eng_Latn` find `en`, but `zh-TW` does not find `zh-Hans`."""
    if asked in known:
        return asked
    if not (language := base_language(asked)):
        return None
    kin = [code for code in known if base_language(code) == language]
    _, script, region = _in_full(asked)
    if asked.lower() != language or len(kin) > 1:
        kin = [code for code in kin if _in_full(code)[1] == script]
    for found in (kin, [code for code in kin if _in_full(code)[2] == region], [language] if language in kin else []):
        if len(found) == 1:
            return found[0]
    return None


def usual_codes(codes: Sequence[str]) -> list[str]:
    """Each code in the shortest standard form that tells it from the others: `en` for `eng_Latn`, but `zh-Hant`."""

    def forms(code: str) -> list[str]:
        if not (language := base_language(code)):
            return []
        _, script, region = _in_full(code)
        return (
            [f"{language}-{script}", f"{language}-{region}"]
            if kin[language] > 1
            else [language, f"{language}-{script}"]
        )

    kin = Counter(map(base_language, codes))
    users = Counter(form for code in codes for form in forms(code))
    usual = []
    for code in codes:
        fitting = (form for form in forms(code) if users[form] == 1 and _in_full(form)[1] == _in_full(code)[1])
        usual.append(code if code == base_language(code) else next(fitting, code))
    return usual


def _in_full(code: str) -> tuple[str | None, str | None, str | None]:
    """A valid code's language, with the script and the region that it implies."""
    import langcodes

    full = langcodes.Language.get(code).prefer_macrolanguage().maximize()
    script = "Kore" if full.script == "Hang" else full.script  # both codes are in use for everyday Korean
    return full.language, script, full.territory


def choose_languages(
    sources: list[str], targets: list[str], reads_source_tag: bool, source: str | None, target: str | None
) -> tuple[str, str]:
    """A multilingual model's direction. Unless it reads a tag for the source, any source will do."""
    source, target = (
        (source and closest_language(source, sources)) or source,
        (target and closest_language(target, targets)) or target,
    )
    if target is None and len(targets) == 1:
        target = targets[0]
    if source is None and (not reads_source_tag or len(sources) == 1):
        source = next((language for language in sources if language != target), sources[0])
    if target is None or target not in targets:
        error = MissingTargetError if target is None else InputError
        raise error(f"the model is multilingual: give --target-lang, one of {', '.join(targets)}")
    if source is None or source not in sources:
        raise InputError(f"the model is multilingual: give --source-lang, one of {', '.join(sources)}")
    return source, target
