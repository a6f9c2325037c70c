"""Rewrites the reference page's tables of flags from the parsers and the declared options.

Run it in the checkout: `python -m docs.reference`.
"""

import argparse
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from fairseq.criterions import CRITERION_REGISTRY
from fairseq.models import MODEL_REGISTRY
from fairseq.optim import OPTIMIZER_REGISTRY
from fairseq.optim.lr_scheduler import LR_SCHEDULER_REGISTRY
from fairseq.tasks import TASK_REGISTRY

from gtrans_plugin.cli import COMMANDS
from gtrans_plugin.hooks.command_line import TRAINING_SWITCHES
from gtrans_plugin.options import Kind, Options, flag_name
from gtrans_plugin.training.plan import PLAN_SECTIONS

PAGE = Path(__file__).with_name("reference.md")
MARKED = re.compile(r"^(<!-- generated: (\w+) -->\n).*?^(<!-- end of generated -->)", re.MULTILINE | re.DOTALL)
HEADER = ("Flag", "Meaning", "Values", "Default")
# A model that has all the flags of another is listed with the rest of its flags alone.
EXTENDS = {"gtrans": "admin", "imported": "admin"}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def declared_kinds(options: type[Options] = Options) -> dict[tuple[str, str | None], Kind]:
    """Gives the kind of every declared option, by its name and its help."""
    kinds = {(item.name, options.help_of(item)): item.metadata["kind"] for item in fields(options)}
    for subclass in options.__subclasses__():
        kinds |= declared_kinds(subclass)
    return kinds


def as_markdown(help: str) -> str:
    """Sets flags, tags and variables as code, so that a page shows them as they are typed."""
    return re.sub(
        r"`[^`]*`|(--[a-z][\w-]*|</?\w+>|\$\w+)", lambda found: f"`{found[1]}`" if found[1] else found[0], help
    )


def flag_rows(add_arguments: Callable[[argparse.ArgumentParser], Any]) -> list[tuple[str, ...]]:
    parser = argparse.ArgumentParser(add_help=False)
    add_arguments(parser)
    kinds = declared_kinds()
    return [flag_row(action, kinds.get((action.dest, action.help))) for action in parser._actions]


def flag_row(action: argparse.Action, kind: Kind | None) -> tuple[str, ...]:
    names = ", ".join(f"`{name}`" for name in action.option_strings or [str(action.metavar or action.dest.upper())])
    meaning, _, default = (action.help or "").replace("%%", "%").partition(" (default: ")
    default = default.removesuffix(")").removesuffix(", unless the architecture sets it")
    if not default and action.nargs != 0 and action.default not in (None, argparse.SUPPRESS, "", "???", []):
        default = str(action.default)
    if action.choices:
        values = ", ".join(f"`{choice}`" for choice in action.choices)
    elif kind and kind.parser_options.get("type") in (int, float):
        values = kind.description
    else:
        values = f"`{action.metavar}`" if action.option_strings and action.metavar else ""
    return (
        names,
        as_markdown(meaning),
        values,
        "required" if action.required and action.nargs != "*" else as_markdown(default),
    )


def section(title: str, rows: Sequence[Sequence[str]], lead: str = "") -> str:
    body = [lead] if lead else []
    body += [table(HEADER, rows)] if rows else []
    return "\n\n".join([f"### `{title}`", *(body or ["It has no flags of its own."])])


def ours(registry: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(name, owner) for name, owner in sorted(registry.items()) if owner.__module__.startswith("gtrans_plugin.")]


def commands() -> Iterator[str]:
    for name, command in COMMANDS.items():
        yield section(f"gtrans {name}", flag_rows(command.add_arguments), as_markdown(command.summary))


def plan() -> Iterator[str]:
    about = [(item.name, item.metadata) for options in PLAN_SECTIONS for item in fields(options)]
    yield table(("Key", *HEADER[1:3]), [(f"`{name}`", it["help"], it["kind"].description) for name, it in about])


def switches() -> Iterator[str]:
    yield table(HEADER[:2], [(f"`{flag_name(name)}`", as_markdown(help)) for name, help in TRAINING_SWITCHES.items()])


def models() -> Iterator[str]:
    rows = {name: flag_rows(model.add_args) for name, model in ours(MODEL_REGISTRY)}
    for name, own in rows.items():
        base = EXTENDS.get(name)
        lead = f"It takes every flag of [`{base}`](#{base}), and these." if base else ""
        yield section(name, [row for row in own if not base or row not in rows[base]], lead)


def components() -> Iterator[str]:
    registries = {
        "--task": TASK_REGISTRY,
        "--criterion": CRITERION_REGISTRY,
        "--optimizer": OPTIMIZER_REGISTRY,
        "--lr-scheduler": LR_SCHEDULER_REGISTRY,
    }
    for chooser, registry in registries.items():
        for name, owner in ours(registry):
            yield section(f"{chooser} {name}", flag_rows(owner.add_args))


PARTS = {part.__name__: part for part in (commands, plan, switches, models, components)}


def rewritten(page: str) -> str:
    """Returns the page with the current tables between their markers."""
    if (marked := [found[2] for found in MARKED.finditer(page)]) != list(PARTS):
        raise ValueError(f"the page must mark {', '.join(PARTS)}, but it marks {', '.join(marked)}")
    return MARKED.sub(lambda found: found[1] + "\n\n".join([*PARTS[found[2]](), found[3]]), page)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text("utf-8")), "utf-8")
