"""An experiment's results: as data, as tables, and as learning curves."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from ..analysis.plots import figure
from ..analysis.scores import evaluate_runs
from ..analysis.tables import Table, rows_of, score_columns, score_notes, signatures_of, with_spread
from ..errors import InputError
from ..text.lines import read_lines, read_written_lines
from .grid import Entry
from .job import Job, read_json
from .schedule import Schedule

VERSION = 1  # of results.json
VALIDATION_DIGITS = {"loss": 3, "BLEU": 2, "chrF": 2}
Results = Mapping[str, Any]


def gather(schedule: Schedule) -> dict[str, Any]:
    """Returns what results.json holds. A system's `runs` are the finished ones at its chosen setting."""
    rules, finished, systems = schedule.rules, {}, []
    for entry in schedule.entries:
        chosen = schedule.chosen(entry)
        jobs = finished[entry.name] = [job for job in entry.jobs[chosen] if job.is_done()] if chosen else []
        system = {"name": entry.name, "setting": chosen and chosen.label, "runs": list(map(_run, jobs))}
        systems.append(system | {"tried": _tried(schedule, entry)})
    return {
        "version": VERSION,
        "description": " ".join(rules.description.split()),
        "chosen by": rules.choose_by,
        "chosen with": rules.choose_with,
        "systems": systems,
        "test": _test({name: jobs for name, jobs in finished.items() if jobs and jobs[0].test}, rules.metrics),
        "failed": {job.title: cause for job, cause in schedule.failures.values()},
    }


def _run(job: Job) -> dict[str, Any]:
    run: dict[str, Any] = {"seed": int(job.flags[job.flags.index("--seed") + 1]), "folder": Path(job.folder).name}
    run |= read_json(job.trained) | {"valid": read_json(job.scores(job.valid))}
    run["training"] = _on_one_clock(run["training"])
    return run | ({"test": job.translations(job.test).name} if job.test else {})


def _on_one_clock(points: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """fairseq's log counts its seconds from 0 again when a run resumes."""
    logged = [0, *(one["seconds"] for one in points)]
    steps = (now - before if now >= before else now for before, now in pairwise(logged))
    return [{**one, "seconds": seconds} for one, seconds in zip(points, accumulate(steps), strict=True)]


def _tried(schedule: Schedule, entry: Entry) -> list[dict[str, Any]]:
    return [
        {"setting": setting.label} | {name: schedule.score(entry, setting, name) for name in VALIDATION_DIGITS}
        for setting in (entry.jobs if len(entry.jobs) > 1 else ())
    ]


def _test(systems: Mapping[str, Sequence[Job]], metrics: Sequence[str]) -> dict[str, Any] | None:
    if not systems:
        return None
    first, *others = (job for jobs in systems.values() for job in jobs)
    assert first.test is not None
    sources, references = (list(read_lines(Path(name))) for name in (first.test.source, first.test.reference))
    for job in others:
        if job.test and list(read_lines(Path(job.test.reference))) != references:
            raise InputError(f"{first.title} and {job.title} have different test sets, so they cannot be compared")
    translations = {
        name: [list(read_written_lines(job.translations(job.test))) for job in jobs if job.test]
        for name, jobs in systems.items()
    }
    return evaluate_runs(translations, references, sources, metrics=metrics, language=first.languages[1])


def main_table(results: Results) -> Table:
    systems, test = results["systems"], results["test"]

    def column(value: Callable[[Any], float | None], written: Callable[[list[float]], str]) -> list[str]:
        values = [[value(run) for run in system["runs"]] for system in systems]
        return [written(own) if own and None not in own else "" for own in values]  # type: ignore[arg-type]

    def validation(name: str) -> list[str]:
        return column(
            lambda run: run["valid"][name],
            lambda own: with_spread(mean(own), stdev(own) if own[1:] else None, VALIDATION_DIGITS[name]),
        )

    columns = {"System": [one["name"] for one in systems]}
    if any(one["setting"] for one in systems):
        columns["Setting"] = [one["setting"] or "" for one in systems]
    text_columns = len(columns)
    columns["Runs"] = [str(len(one["runs"])) for one in systems]
    columns["Updates"] = column(lambda run: run["updates"], lambda own: f"{mean(own):,.0f}")
    columns["Training, s"] = column(lambda run: run["seconds"], lambda own: f"{mean(own):,.0f}")
    for name in dict.fromkeys(["loss", "BLEU", results["chosen by"]]):
        columns[f"Validation {name}"] = validation(name)
    if test:
        tested = {one["name"]: one for one in test["systems"]}
        columns |= score_columns([tested.get(one["name"], {}) for one in systems], list(test["signatures"]))
    scored = test or next((run["valid"] for one in systems for run in one["runs"]), None)
    signatures = signatures_of(scored) if scored else []
    return Table(list(columns), rows_of(columns), _notes(results), signatures, text_columns)


def _notes(results: Results) -> list[str]:
    runs = [run for system in results["systems"] for run in system["runs"]]
    notes = [results["description"]] if results["description"] else []
    if runs:
        lines = runs[0]["valid"]["lines"]
        notes.append(f"The loss is in bits per token, and validation BLEU is of {lines:,} sentences.")
    if results["test"]:
        notes += score_notes(results["test"])
    return notes + (["These runs failed: " + "; ".join(results["failed"]) + "."] if results["failed"] else [])


def settings_table(results: Results) -> Table | None:
    """Lists each setting that was tried with its validation scores, if any system had a choice."""
    rows = [
        [
            system["name"],
            one["setting"] + (" (chosen)" if one["setting"] == system["setting"] else ""),
            *("none" if one[name] is None else f"{one[name]:.{digits}f}" for name, digits in VALIDATION_DIGITS.items()),
        ]
        for system in results["systems"]
        for one in system["tried"]
    ]
    header = ["System", "Setting", *(f"Validation {name}" for name in VALIDATION_DIGITS)]
    seeds = "the first seed" if results["chosen with"] == "first seed" else "the mean of all seeds"
    note = f"Settings are chosen by validation {results['chosen by']}, with {seeds}."
    return Table(header, rows, [note], text_columns=2) if rows else None


def tables(results: Results) -> list[Table]:
    return list(filter(None, [main_table(results), settings_table(results)]))


def as_text(results: Results) -> str:
    return "\n".join(table.text() for table in tables(results))


def draw_curves(results: Results, path: Path) -> None:
    """Draws each run at a chosen setting, in its system's colour."""
    panels = (("training", "update"), ("training", "seconds"), ("validation", "update"))
    with figure(path, (13, 4.8)) as drawn:
        legend = {}
        for axes, (kind, along) in zip(drawn.subplots(1, len(panels)), panels, strict=True):
            for at, system in enumerate(results["systems"]):
                style = {"color": f"C{at % 10}", "linestyle": ("-", "--", ":")[at // 10 % 3], "linewidth": 1}
                for run in system["runs"]:
                    points = [one[along] for one in run[kind]], [one["loss"] for one in run[kind]]
                    marker = "o" if kind == "validation" else None
                    (legend[system["name"]],) = axes.plot(*points, marker=marker, markersize=3, **style)
            axes.set(xlabel=along, ylabel=f"{kind} loss (bits per token)")
            axes.grid(alpha=0.3)
        drawn.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=4)
