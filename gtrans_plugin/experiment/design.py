"""An experiment's file: its systems, and the settings and seeds that each is trained with."""

import itertools
import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from ..analysis.metrics import METRICS, USUAL_METRICS
from ..errors import InputError
from ..options import COUNT, PATH, Kind, Options, flag, flag_name, one_of, text
from ..training.config import SWITCH_WORDS, read_section, read_yaml
from ..training.flags import RESERVED, has_flag, value_of
from ..training.settings import LIST, Settings

MOST_RUNS = 10_000
NO_TEST = "none"
ADDED_UP = ("flags", "translate")  # a system's words follow the file's
MERGED = ("settings", "plan")
# A plain training may have these. With corpora, `gtrans train` decides on a task, which may be a plugin's.
FREE_ON_DATA = ("--task", "--finetune-from-model")
INSTEAD = {
    **{"--seed": "seeds", "--stop-time-hours": "minutes", "--finetune-from-model": "from"},
    **{"--source-lang": "source_lang", "-s": "source_lang", "--target-lang": "target_lang", "-t": "target_lang"},
}
ALSO_ON_DATA = ("source_lang", "target_lang", "minutes", "valid", "test", "flags")  # of the settings of `gtrans train`
ENDS = ("--max-update", "--max-epoch", "--patience")


def _is_list(items: Any, pattern: str) -> bool:
    """Whether it is a list of different texts that match."""
    if not (isinstance(items, list | tuple) and items):
        return False
    return all(isinstance(one, str) and re.fullmatch(pattern, one) for one in items) and len({*items}) == len(items)


def _is_grid(grid: Any) -> bool:
    if not isinstance(grid, Mapping):
        return False
    return all(re.fullmatch(r"\w[\w-]*", name) and _is_list(values, r"[^\0]*") for name, values in grid.items())


SEEDS = Kind(
    "a list of different whole numbers, like [1, 2, 3]", lambda seeds: _is_list(seeds, r"0|[1-9][0-9]{0,8}"), {}
)
GRID = Kind("lines like `lr: [5e-3, 1e-2]`, with no value twice", _is_grid, {})
METRIC_LIST = Kind(
    f"a list of some of {', '.join(METRICS)}", lambda names: _is_list(names, "|".join(map(re.escape, METRICS))), {}
)


@dataclass(frozen=True)
class Setting:
    """One point of a system's grid."""

    label: str
    flags: tuple[str, ...]


@dataclass
class System(Settings):
    """What a system is trained with: the settings of `gtrans train`, and these. The file's top gives the defaults."""

    data: str | None = flag(None, PATH, None, is_path=True)
    updates: int | None = flag(None, COUNT, None)
    seeds: Sequence[str] = flag(("1",), SEEDS, None)
    settings: Mapping[str, Sequence[str]] = field(default_factory=dict, metadata={"kind": GRID, "help": None})
    checkpoint: str | None = flag(None, one_of("best", "last"), None)
    translate: Sequence[str] = flag((), LIST, None)  # the flags of `gtrans translate`

    def grid(self) -> list[Setting]:
        """Returns every combination of the settings' values. Without settings there is one, which is empty."""
        axes = [[_setting(name, value) for value in values] for name, values in self.settings.items()]
        return [
            Setting(", ".join(one.label for one in point), tuple(word for one in point for word in one.flags))
            for point in itertools.product(*axes)
        ]

    def training_flags(self, setting: Setting, seed: str) -> list[str]:
        flags = [*(["--max-update", str(self.updates)] if self.updates else []), *self.flags, *setting.flags]
        updates = value_of(flags, "--max-update")
        if updates and value_of(flags, "--lr-scheduler") == "polynomial_decay":
            flags += [] if has_flag(flags, "--total-num-update") else ["--total-num-update", updates]
        return [*flags, "--seed", seed]

    def check(self) -> None:
        if bool(self.data) == bool(self.corpora):
            raise InputError("give either data, a prepared folder, or corpora for the steps of gtrans train")
        if len(self.seeds) * math.prod(map(len, self.settings.values())) > MOST_RUNS:
            raise InputError(f"its settings and seeds make over {MOST_RUNS:,} runs")
        of_corpora = [item.name for item in fields(Settings) if item.name not in ALSO_ON_DATA]
        for name in of_corpora if self.data else ["checkpoint"]:
            if getattr(self, name) and getattr(self, name) != getattr(System(), name):
                raise InputError(f"{name.removesuffix('_model')} has no use with {'data' if self.data else 'corpora'}")
        for setting in self.grid():
            self._check_flags([*self.flags, *setting.flags])

    def _check_flags(self, flags: Sequence[str]) -> None:
        if flags and not flags[0].startswith("-"):
            raise InputError(f"flags are for fairseq-train, and {flags[0]!r} is not one")
        for name in (*RESERVED, "--seed", "--log-file"):
            if has_flag(flags, name) and name not in (FREE_ON_DATA if self.data else ["--task"]):
                advice = f"use the key {INSTEAD[name]}" if name in INSTEAD else "the experiment needs it for itself"
                advice = "give it to gtrans experiment" if name == "--user-dir" else advice
                raise InputError(f"{name} cannot be among the flags; {advice}")
        if has_flag(self.translate, "--ema") and not (self.data and has_flag(flags, "--store-ema")):
            raise InputError("--ema under translate needs data, and --store-ema among the flags")
        if self.updates and has_flag(flags, "--max-update"):
            raise InputError("give either updates or --max-update; a system may have updates of its own")
        if not self.data:
            Settings.check(replace(self, flags=flags))
        elif not (self.minutes or self.updates or has_flag(flags, *ENDS)):
            raise InputError("the training would never end; give minutes or updates")


def _setting(name: str, value: str) -> Setting:
    """A setting is a flag's value, a switch if it is true or false, or whole flags under the name `flags`."""
    if name == "flags":
        return Setting(value or "no more flags", tuple(_words(value, "settings")))
    if re.match(r"[^([{]*, ", value):
        raise InputError(f"settings: write several values in brackets, as in `{name}: [{value}]`")
    is_on = SWITCH_WORDS.get(value.lower())
    flags = (flag_name(name), value) if is_on is None else (flag_name(name),) if is_on else ()
    return Setting(f"{name} {value}", flags)


@dataclass
class Rules(Options):
    """What holds for all systems alike."""

    description: str = flag("", text("TEXT"), None)
    choose_by: str = flag("BLEU", one_of("BLEU", "chrF", "loss"), None)
    choose_with: str = flag("first seed", one_of("first seed", "all seeds"), None)
    valid_lines: int | None = flag(None, COUNT, None)
    metrics: Sequence[str] = flag(USUAL_METRICS, METRIC_LIST, None)


@dataclass(frozen=True)
class Design:
    path: Path
    rules: Rules
    systems: dict[str, System]  # the first is the one that the others are tested against


def read_design(path: Path) -> Design:
    """Reads an experiment's file. Its relative paths start at its own folder, and `$NAME` in one is that variable."""
    contents = read_yaml(path)
    listed = contents.pop("systems", None) if isinstance(contents, dict) else None
    if not (isinstance(listed, dict) and listed):
        raise InputError(f"{path} needs `systems:`, and under it a line like `pre-LN: --arch admin_tiny` for each")
    shared = _read_part(contents, (*fields(System), *fields(Rules)), path)
    rules = Rules(**{name: shared.pop(name) for name in vars(Rules()) if name in shared})
    systems = {}
    for name, part in listed.items():
        where = f"{path}, system {name!r}"
        own = _read_part(part if isinstance(part, dict) else {"flags": part}, fields(System), where)
        values = shared | own
        values |= {key: [*shared.get(key, ()), *own.get(key, ())] for key in ADDED_UP}
        values |= {key: shared.get(key, {}) | own.get(key, {}) for key in MERGED}
        try:
            system = System(**values)
            system.check()
            located = system.with_paths(lambda given: _located(given, path))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        assert isinstance(located, System)
        systems[name] = replace(located, test=NO_TEST) if system.test == NO_TEST else located
    if len({bool(system.data) for system in systems.values()}) > 1:
        raise InputError(f"{path}: give data for all systems or corpora for all, since corpora are cleaned before use")
    return Design(path, rules, systems)


def _read_part(contents: dict[str, Any], options: Sequence[Any], where: object) -> dict[str, Any]:
    """Flags may be one text, and a list of one value may be that value."""
    for key, written in contents.items():
        if key in ADDED_UP and isinstance(written, str):
            contents[key] = _words(written, f"{where}: {key}")
        elif key in ("corpora", "seeds", "metrics") and written and isinstance(written, str):
            contents[key] = [written]
        elif key == "settings" and isinstance(written, dict):
            contents[key] = {name: [one] if isinstance(one, str) else one for name, one in written.items()}
    return read_section(contents, options, where)


def _words(written: str, where: str) -> list[str]:
    try:
        return shlex.split(written)
    except ValueError as error:
        raise InputError(f"{where}: {str(error).lower()} in {written!r:.80}") from None


def _located(given: str, file: Path) -> str:
    for name in re.findall(r"\$\{?(\w+)", given):
        if name not in os.environ:
            raise InputError(f"{given} needs the variable {name}, which is not set")
    return str(file.absolute().parent / os.path.expandvars(given))
