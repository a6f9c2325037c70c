"""Where decoding spends its time on a CPU, by kind of operator, for one batch of median length."""

import argparse
import os
import statistics
import time
from collections import Counter
from pathlib import Path

import torch
import workloads
from tables import print_table
from workers import FORCED_LENGTH

from gtrans_plugin import Translator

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


def profile_table(title: str, work: workloads.Workload, rounds: int) -> None:
    """The totals are taken apart from the profiler, which slows Python."""
    lines = sorted(work.lines("test"), key=len)
    lines = lines[len(lines) // 2 - 32 :][:64]
    translators = {
        "stock": Translator(work.data, work.stock, cpu=True),
        "probability mix": Translator(work.data, work.gtrans, cpu=True),
        "logit mix": Translator(work.data, work.gtrans, cpu=True, model_overrides={"group_mix": "logit"}),
    }
    for translator in translators.values():
        if work.forced:
            translator.generator.min_len = translator.generator.max_len_b = FORCED_LENGTH
        translator.translate(lines[:1])
    times = [[total_milliseconds(translator, lines) for translator in translators.values()] for _ in range(rounds)]
    columns = []
    for translator, total in zip(translators.values(), map(statistics.median, zip(*times, strict=True)), strict=True):
        columns.append([*operator_milliseconds(translator, lines), total])
    rows = [[kind, *map(round, row)] for kind, *row in zip([*KINDS, "whole batch"], *columns, strict=True)]
    print_table([f"{title}, milliseconds", *translators], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    runs = parser.parse_args().runs
    profile_table("Tiny", workloads.tiny(runs), rounds=9)
    if "GTRANS_DATA" in os.environ:
        profile_table("Base", workloads.base(runs, Path(os.environ["GTRANS_DATA"])), rounds=1)


if __name__ == "__main__":
    main()
