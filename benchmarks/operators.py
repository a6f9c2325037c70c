"""Where decoding spends its time on a CPU, by kind of operator, for one batch of median length."""

import argparse
import time
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from tables import print_table

from gtrans_plugin import Translator
from gtrans_plugin.text.lines import read_lines

KINDS = {
    "linear layers": ("addmm", "mm", "_linear_pointwise"),
    "attention products": ("bmm", "_scaled_dot_product_flash_attention_for_cpu"),
    "softmax": ("_softmax", "_log_softmax"),
    "copies": ("copy_", "cat", "index_select", "index", "gather", "_index_put_impl_"),
    "best words": ("topk", "amax"),
}
REST = "the rest, with Python"


def milliseconds(translator: Translator, lines: list[str]) -> list[float]:
    """The time of each kind, and of the rest. The total is taken without the profiler, which slows Python."""
    totals = []
    for _ in range(5):
        start = time.perf_counter()
        translator.translate(lines)
        totals.append(1000 * (time.perf_counter() - start))
    with torch.profiler.profile() as profile:
        translator.translate(lines)
    spent: Counter[str] = Counter()
    for event in profile.events() or ():
        spent[event.name.split("::")[-1]] += event.self_cpu_time_total
    kinds = [sum(spent[name] for name in names) / 1000 for names in KINDS.values()]
    total = sorted(totals)[2]
    return [*kinds, total - sum(kinds), total]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    corpus = parser.parse_args().runs / "multi30k"
    lines = sorted(read_lines(corpus / "data/test.de-en.de.txt"), key=len)[468:532]
    models: dict[str, tuple[str, dict[str, Any]]] = {
        "stock": ("stock", {}),
        "probability mix": ("checkpoints", {}),
        "logit mix": ("checkpoints", {"group_mix": "logit"}),
    }
    columns = [
        milliseconds(
            Translator(corpus / "data", corpus / run / "checkpoint_best.pt", cpu=True, model_overrides=overrides), lines
        )
        for run, overrides in models.values()
    ]
    rows = [[kind, *map(round, row)] for kind, *row in zip([*KINDS, REST, "total"], *columns, strict=True)]
    print_table(["Milliseconds", *models], rows)


if __name__ == "__main__":
    main()
