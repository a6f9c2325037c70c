"""What the user asked `gtrans train` for, and the YAML file that repeats it."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

from ..errors import InputError, nearest
from ..options import COUNT, POSITIVE, RATE, WHOLE, Kind, at_least
from ..text.lines import read_exact_lines
from .flags import refuse_reserved

PATHS = ("corpora", "valid", "test", "from_model", "monolingual")
LISTS = ("corpora", "flags")
PLAN: dict[str, Kind] = {
    **dict.fromkeys(["vocab_size", "layers", "width", "ffn_width", "heads", "max_tokens", "validate_every"], COUNT),
    "valid_pairs": COUNT,
    **{"lr": POSITIVE, "warmup_updates": WHOLE, "dropout": RATE, "rdrop_alpha": at_least(0), "ema_decay": RATE},
}
HEADER = "# gtrans train --config THIS_FILE --output DIR repeats the run. What `plan` leaves out is chosen again.\n"


@dataclass(frozen=True)
class Settings:
    corpora: list[str] = field(default_factory=list)
    source_lang: str = ""
    target_lang: str = ""
    minutes: float | None = None
    valid: str | None = None
    test: str | None = None
    from_model: str | None = None
    monolingual: str | None = None
    columns: str | None = None
    flags: list[str] = field(default_factory=list)  # for fairseq-train
    plan: dict[str, float] = field(default_factory=dict)  # in place of what `plan.py` would choose

    @property
    def languages(self) -> tuple[str, str]:
        return self.source_lang, self.target_lang

    def check(self) -> None:
        if not (self.corpora and all(self.languages)):
            raise InputError("give a corpus, --source-lang and --target-lang, or a --config that has them")
        for language in self.languages:
            if not re.fullmatch(r"\w[\w-]*", language):
                raise InputError(f"a language takes letters, digits, _ and -, not {language!r}")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise InputError(f"--minutes must be above 0, not {self.minutes:g}")
        if self.from_model and self.monolingual:
            raise InputError("--monolingual has no use with --from, whose model does not translate backwards")
        refuse_reserved(self.flags)

    def with_paths(self, change: Callable[[str], str]) -> "Settings":
        changed: dict[str, Any] = {name: change(getattr(self, name)) for name in PATHS[1:] if getattr(self, name)}
        return replace(self, corpora=list(map(change, self.corpora)), **changed)

    def as_yaml(self) -> str:
        absolute = self.with_paths(os.path.abspath)
        values = {_key(name): value for name, value in vars(absolute).items() if value}
        return HEADER + yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


class _RepeatedKeyError(Exception):
    pass


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """PyYAML would keep the last of a repeated key."""
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise _RepeatedKeyError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen.add(key.value)
        return mapping


def read_settings(path: Path) -> Settings:
    """Relative paths start at the file's folder."""
    try:
        # Every value is read as text: YAML's own rules take the language `no` for false, and 5e-3 for no number.
        contents = yaml.load("".join(read_exact_lines(path)), _Loader)
    except _RepeatedKeyError as error:
        raise InputError(f"{path}, {error}") from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"{path}{f', line {mark.line + 1}' if mark else ''}: not YAML") from None
    names = {_key(item.name): item.name for item in fields(Settings)}
    values = {names[key]: _parse(names[key], value, path) for key, value in _section(contents, names, path).items()}
    return Settings(**values).with_paths(lambda name: str(path.parent / name))


def _key(name: str) -> str:
    return name.removesuffix("_model")


def _section(contents: Any, known: Mapping[str, Any], path: Path) -> dict[str, Any]:
    if not isinstance(contents, dict):
        raise InputError(f"{path}: expected lines like `name: value`, for {', '.join(known)}")
    for key in contents:
        if key not in known:
            raise InputError(
                f"{path} has a setting {key!r}, which is not one of {', '.join(known)}{nearest(key, known)}"
            )
    return {key: value for key, value in contents.items() if value not in ("", "null", "~")}


def _parse(name: str, value: Any, path: Path) -> Any:
    if name == "plan":
        return {key: _number(key, text, PLAN[key], path) for key, text in _section(value, PLAN, path).items()}
    if name == "minutes":
        return _number(name, value, POSITIVE, path)
    if name in LISTS and not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
        raise InputError(f"{path}: {name} must be a list, like [a, b]")
    if name not in LISTS and not isinstance(value, str):
        raise InputError(f"{path}: {_key(name)} takes one value")
    return value


def _number(name: str, text: Any, kind: Kind, path: Path) -> float:
    try:
        if kind.allows(number := kind.parser_options["type"](text)):
            return number
    except (TypeError, ValueError):
        pass
    raise InputError(f"{path}: {name} must be {kind.description}, not {text!r}")
