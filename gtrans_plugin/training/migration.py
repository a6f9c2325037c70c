"""Reads the `run.json` of earlier releases."""

from typing import Any

from .flags import has_flag
from .plan import Schedule, Shape


def from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """Returns the contents in the form of version 2.

    `leaks` stays empty, since that release let held-out sentences into training: the run looks for them itself. An
    unfinished run also chooses its weights again, because that is where a failed training is found.
    """
    corpus, options, steps = old["corpus"], old["options"], old["steps"]
    new = {
        "request": {
            "languages": corpus["pair of languages"],
            "corpora": corpus["corpus"],
            "valid": corpus["--valid"],
            "test": corpus["--test"],
            "columns": corpus["--columns"],
            "trust_corpus": False,
            "minutes": options["--minutes"],
            "from_model": options["--from"],
            "monolingual": options["--monolingual"],
            "flags": options["flags for fairseq-train"],
        },
        "seconds": old["seconds"],
        "config": old.get("config", ""),
        "test_before": _scores(steps["before"]) if "before" in steps else None,
        "reverse": steps.get("reverse"),
        "back_translated": steps.get("back-translation"),
        "training_seconds": steps.get("training seconds"),
        "trained": steps.get("training"),
    }
    if report := steps.get("split"):  # its line about the test set says that the score is too high, which it is no more
        new["split"] = [line for line in report if not line.startswith("test: ")]
    if plan := steps.get("plan"):
        shape, schedule = ({name: plan[name] for name in vars(part()) if name in plan} for part in (Shape, Schedule))
        if has_flag(options["flags for fairseq-train"], "--optimizer"):
            schedule["weight_decay"] = 0.0
        new["plan"] = {"shape": shape or None, "schedule": schedule}
    if prepared := steps.get("prepare"):
        new["prepared"] = {
            "pairs": prepared["pairs"],
            **{f"{split}_tokens": tokens for split, tokens in prepared["tokens"].items()},
            "unused_split": prepared["unused split"],
        }
    if test := steps.get("test"):
        new["chosen"] = {name.lower(): value for name, value in steps["choice"].items()}
        new["tested"] = {"scores": _scores(test), "samples": test["samples"]}
    elif "choice" in steps:
        new["may_replace_model"] = True  # it may have written its model before it was stopped
    return new


def _scores(old: dict[str, Any]) -> dict[str, Any]:
    return {"bleu": old["BLEU"], "chrf": old["chrF"], "signatures": old["signatures"]}
