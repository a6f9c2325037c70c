"""The operators that a GPU would be given, as the benchmark counts them."""

import sys

import torch
from support.commands import ROOT

sys.path.append(str(ROOT))
from benchmarks.speed import counting
from benchmarks.store import RESULTS, tables_in


def test_views_are_free_and_a_composite_counts_as_its_parts():
    x = torch.ones(2, 3)
    with torch.inference_mode():
        counts = counting.operators_of(lambda: torch.nn.functional.linear(x.T.reshape(2, 3)[:1], x))
    assert counts == {"clone.default": 1, "mm.default": 1}


def test_v2_takes_no_more_operators_than_the_docs_say():
    work, flags = next(iter(counting.UPDATES.items()))
    trainer = counting.make_trainer(flags)
    found = {work: counting.update_operators(trainer)} | counting.step_operators(trainer)
    rows = tables_in(RESULTS / "speed/operators.json")["operators-counts"].rows
    stated = {name: int(today.replace(",", "")) for name, _, today in rows}
    for name, count in found.items():
        assert count <= 1.02 * stated[name], name  # another release of torch may take a few more
