"""The YAML file that holds the settings of `gtrans train`."""

import os
from collections.abc import Sequence
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

from ..errors import InputError, nearest
from ..options import SWITCH
from ..text.lines import read_exact_lines
from .plan import PLAN_SECTIONS
from .settings import PLAN, Settings

HEADER = "# gtrans train --config THIS_FILE --output DIR repeats the run. What `plan` leaves out is chosen again.\n"
SWITCH_WORDS = {"true": True, "yes": True, "false": False, "no": False}


def as_yaml(settings: Settings, header: str = HEADER) -> str:
    absolute = settings.with_paths(os.path.abspath)
    values = {_key(name): value for name, value in vars(absolute).items() if value}
    return header + yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def read_settings(path: Path) -> Settings:
    """Reads a config file. Its relative paths start at its own folder."""
    settings = Settings(**read_section(read_yaml(path), fields(Settings), path))
    return settings.with_paths(lambda name: str(path.parent / name))


def read_yaml(path: Path) -> Any:
    """Reads every value as text: YAML's own rules take the language `no` for false, and 5e-3 for no number."""
    try:
        return yaml.load("".join(read_exact_lines(path)), _Loader)
    except _RepeatedKeyError as error:
        raise InputError(f"{path}, {error}") from None
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(f"{path}, line {mark.line + 1}: not YAML" if mark else f"{path}: not YAML") from None


class _RepeatedKeyError(Exception):
    pass


class _Loader(yaml.BaseLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """Refuses a repeated key, of which PyYAML would keep the last."""
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise _RepeatedKeyError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            seen.add(key.value)
        return mapping


def _key(name: str) -> str:
    """Returns an option's name in the file. `from` is a word of Python's, so its field is `from_model`."""
    return name.removesuffix("_model")


def read_section(contents: Any, options: Sequence[Field[Any]], path: object) -> dict[str, Any]:
    """Returns the values of the options that a part of a file gives. Its errors name `path`."""
    known = {_key(option.name): option for option in options}
    if not isinstance(contents, dict):
        raise InputError(f"{path}: expected lines like `name: value`, for {', '.join(known)}")
    for key in contents:
        if key not in known:
            raise InputError(
                f"{path} has a setting {key!r}, which is not one of {', '.join(known)}{nearest(key, known)}"
            )
    given = {key: written for key, written in contents.items() if written not in ("", "null", "~")}
    return {known[key].name: _value(known[key], written, path) for key, written in given.items()}


def _value(option: Field[Any], written: Any, path: object) -> Any:
    """Converts the text of a value as the command line would."""
    kind, value = option.metadata["kind"], written
    if kind is PLAN:
        return read_section(written, [item for section in PLAN_SECTIONS for item in fields(section)], path)
    try:
        if kind is SWITCH:
            value = SWITCH_WORDS[str(written).lower()]
        elif "type" in kind.parser_options:
            value = kind.parser_options["type"](written)
    except (KeyError, TypeError, ValueError):
        pass  # it stays a text, which is refused below
    if not kind.allows(value):
        raise InputError(f"{path}: {_key(option.name)} must be {kind.description}, not {written!r:.80}")
    return value
