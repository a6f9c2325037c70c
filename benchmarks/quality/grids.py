"""Runs an experiment file of benchmarks/experiments with `gtrans experiment`, and stores its tables.

It prepares the data that the file names. The runs stay in runs/experiments/NAME, so the same command goes on.
"""

import argparse
import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml  # type: ignore[import-untyped, unused-ignore]

from gtrans_plugin import cli
from gtrans_plugin.experiment import report
from gtrans_plugin.training.config import read_yaml

from .. import inputs
from ..paths import ROOT, RUNS
from ..store import Store, this_machine

FILES = {path.stem: path for path in sorted((ROOT / "benchmarks/experiments").glob("*.yaml"))}
DESCRIPTIONS = {name: read_yaml(path)["description"] for name, path in FILES.items()}
TABLES = DESCRIPTIONS | {f"{name}-settings": text for name, text in DESCRIPTIONS.items()}
PREPARE: dict[str, Callable[[], Path]] = {  # by the folder under runs/ that holds the data
    "multi30k": inputs.multi30k,
    "globalvoices": inputs.global_voices,
    **{name: partial(inputs.mixed_text, name) for name in inputs.MIXED_TEXT},
    "bytenet-characters": partial(inputs.multi30k, "bytenet-characters", *inputs.GERMAN_TO_ENGLISH, "--characters"),
}
CURVES = ("training", "validation")  # they stay out of the store


def carry_out(name: str, flags: Sequence[str] = (), is_tiny: bool = False) -> tuple[Path, dict[str, Any] | None]:
    """Returns the experiment's folder, and its results unless the flags only ask to look."""
    os.environ["GTRANS_RUNS"] = str(RUNS)
    contents = read_yaml(file := FILES[name])
    for part in (contents, *contents["systems"].values()):
        if isinstance(part, dict) and "data" in part:
            PREPARE[Path(part["data"]).parent.name]()
    output = RUNS / ("rehearsal/experiments" if is_tiny else "experiments") / name
    if is_tiny:
        output.mkdir(parents=True, exist_ok=True)
        (file := output / "tiny.yaml").write_text(yaml.safe_dump(shrunk(contents), sort_keys=False), "utf-8")
    cli.main(["experiment", str(file), "--output", str(output), *flags])
    only_looks = {"--dry-run", "--so-far"} & {*flags}
    return output, None if only_looks else json.loads((output / "results.json").read_text("utf-8"))


def run_folder(name: str, system: str) -> Path:
    """Carries out an experiment, and returns the folder of a system's first run."""
    output, results = carry_out(name)
    assert results is not None
    return output / "runs" / next(one for one in results["systems"] if one["name"] == system)["runs"][0]["folder"]


def shrunk(contents: dict[str, Any]) -> dict[str, Any]:
    """Keeps the first system, for two updates with one seed, and validates on a few sentences."""
    name, system = next(iter(contents["systems"].items()))
    system = system if isinstance(system, dict) else {"flags": system}
    few = {"updates": 2, "seeds": 1, "translate": "--beam 1 --max-len-a 0 --max-len-b 4"}
    few["flags"] = f"{system['flags']} --max-valid-steps 1"
    return contents | {"valid_lines": 4, "test": "none", "systems": {name: system | few}}


def record(name: str, output: Path, results: dict[str, Any], store: Store) -> None:
    machine = re.sub(r"\d+ of \d+ cores", f"{_devices(results)} for each run", this_machine())
    tables = dict(zip((name, f"{name}-settings"), report.tables(results), strict=False))
    if name == "bytenet" and results["test"]:  # a rehearsal translates too few lines
        tables[name].header.append("Recall by thirds")
        for row, system in zip(tables[name].rows, results["systems"], strict=True):
            (written,) = (output / "runs" / system["runs"][0]["folder"]).glob("valid-*.txt")
            row.append(recall_by_thirds(inputs.lines_of(written), inputs.sentences("val")[1]))
    for system in results["systems"]:
        system["runs"] = [{key: one for key, one in run.items() if key not in CURVES} for run in system["runs"]]
    store.put(name, results, machine)
    for key, table in tables.items():
        store.methods = {key: " ".join([*table.notes, *(f"`{one}`" for one in table.signatures)])}
        store.put_table(key, table.header, table.rows, machine)


def _devices(results: dict[str, Any]) -> str:
    found = {run["device"].removeprefix("the CPU, with ") for one in results["systems"] for run in one["runs"]}
    return " or ".join(sorted(found))


def recall_by_thirds(translations: list[str], references: list[str]) -> str:
    """Gives the share of the long words in each third of a reference that its translation has, in percent."""
    thirds: list[list[bool]] = [[], [], []]
    for translation, reference in zip(translations, references, strict=True):
        written = set(re.findall(r"\w+", translation.lower()))
        for word in re.finditer(r"\w{4,}", reference):
            thirds[3 * word.start() // len(reference)].append(word[0].lower() in written)
    return ", ".join(f"{100 * fmean(found):.0f}" for found in thirds)


def run_from_command_line() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to gtrans experiment.")
    parser.add_argument("name", choices=FILES)
    parser.add_argument("--tiny", action="store_true", help="only show that it works, and store nothing")
    args, flags = parser.parse_known_args()
    output, results = carry_out(args.name, flags, args.tiny)
    if results:
        store = Store.of(__file__, TABLES, rehearsal=args.tiny)
        store.command = shlex.join(["bash", "benchmarks/run.sh", args.name])
        record(args.name, output, results, store)


if __name__ == "__main__":
    run_from_command_line()
