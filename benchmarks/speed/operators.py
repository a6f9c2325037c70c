"""How many operators an update and a decoding step take, and where decoding spends its time on a CPU."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import torch

from gtrans_plugin import Translator

from ..paths import ROOT
from ..quality.faithful import released_environment
from ..store import Store
from . import workers, workloads

_METHOD = """One batch of 64 sentences of median length is profiled on the CPU, with {}. The last row is timed in other
    runs, without the profiler, so the rows need not add up to it."""
TABLES = {
    "operators-counts": """These are the operators that compute or copy, counted on a CPU that takes the GPU's branches,
        in bf16. A GPU launches at least one kernel for each. The models have 6 + 6 layers but are narrowed, and the
        batch is small. That changes no count, except that a large batch's loss takes more than one chunk. The moving
        average is stepped at every fourth update, as in `gtrans train`.""",
    "operators-tiny": _METHOD.format("the tiny models of Multi30k de-en"),
    "operators-base": _METHOD.format("untrained base models, 32,000 words and outputs of 30 tokens"),
}
KINDS = {
    "linear layers": ("addmm", "mm", "_linear_pointwise"),
    "attention products": ("bmm", "_scaled_dot_product_flash_attention_for_cpu"),
    "softmax": ("_softmax", "_log_softmax"),
    "copies": ("copy_", "cat", "index_select", "index", "gather", "_index_put_impl_"),
    "best words": ("topk", "amax"),
}


def total_milliseconds(translator: Translator, lines: list[str]) -> float:
    start = time.perf_counter()
    translator.translate(lines)
    return 1000 * (time.perf_counter() - start)


def operator_milliseconds(translator: Translator, lines: list[str]) -> list[float]:
    with torch.profiler.profile() as profile:
        translator.translate(lines)
    spent: Counter[str] = Counter()
    for event in profile.events() or ():
        spent[event.name.split("::")[-1]] += event.self_cpu_time_total
    return [sum(spent[name] for name in names) / 1000 for names in KINDS.values()]


def record_profile(name: str, work: workloads.Workload, rounds: int) -> None:
    """The totals are taken apart from the profiler, which slows Python."""
    lines = sorted(work.lines("test"), key=len)
    lines = lines[len(lines) // 2 - 32 :][:64]
    translators = {
        "stock": workers.load((work.data, work.stock), work.forced, cpu=True),
        "probability mix": workers.load((work.data, work.gtrans), work.forced, cpu=True),
        "logit mix": workers.load(
            (work.data, work.gtrans), work.forced, cpu=True, model_overrides={"group_mix": "logit"}
        ),
    }
    for translator in translators.values():
        translator.translate(lines[:1])
    times = [[total_milliseconds(translator, lines) for translator in translators.values()] for _ in range(rounds)]
    columns = []
    for translator, total in zip(translators.values(), map(statistics.median, zip(*times, strict=True)), strict=True):
        columns.append([*operator_milliseconds(translator, lines), total])
    rows = [
        [kind, *(f"{spent:,.0f}" for spent in row)]
        for kind, *row in zip([*KINDS, "whole batch"], *columns, strict=True)
    ]
    Store.of(__file__, TABLES).record(name, ["Milliseconds", *translators], rows)


def record_counts() -> None:
    """Each release is counted in a process of its own, by the same script."""
    environments = {"The last release": released_environment(), "Today": os.environ | {"PYTHONPATH": str(ROOT)}}
    command, columns = [sys.executable, str(Path(__file__).with_name("counting.py"))], []
    for environment in environments.values():
        printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
        columns.append(json.loads(printed.splitlines()[-1]))
    rows = [[work, *(f"{counts[work]:,.0f}" for counts in columns)] for work in columns[0]]
    Store.of(__file__, TABLES).record("operators-counts", ["Operators", *environments], rows)


def main() -> None:
    parts = {
        "counts": record_counts,
        "tiny": lambda: record_profile("operators-tiny", workloads.tiny(), rounds=9),
        "base": lambda: record_profile("operators-base", workloads.base(), rounds=1),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for part in parser.parse_args().parts:
        parts[part]()


if __name__ == "__main__":
    main()
