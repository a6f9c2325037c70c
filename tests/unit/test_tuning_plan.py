"""What the plan trains of a starting model, on a simulated device."""

from types import SimpleNamespace

import pytest

from gtrans_plugin.device import Device
from gtrans_plugin.training import planning
from gtrans_plugin.training.finetuning import HUGE, LARGE
from gtrans_plugin.training.plan import Overheads, Shape
from gtrans_plugin.training.settings import Settings
from gtrans_plugin.training.survey import Survey


def start_of(weights, optimizer=None, new_languages=()):
    sizes = {"weights": weights, "is_large": weights >= LARGE, "is_huge": weights >= HUGE, "takes_adapters": True}
    return SimpleNamespace(**sizes, optimizer=optimizer, new_languages=list(new_languages), rate=0.01, dropout=0.1)


def plan(start, pairs, seconds, tokens_a_second=4000, **given):
    def build(_model):
        return SimpleNamespace(
            update_seconds=lambda tokens, _parts: tokens / tokens_a_second,
            overheads=lambda: Overheads(3, 0.01, 0.1, 1e-4),
        )

    text = Survey(pairs, 20 * pairs, frozenset("abc "), words=10**5)
    settings = Settings(plan={"compile": False, **given})
    return planning.make_plan(settings, text, Device(is_gpu=False), start, seconds, build)


@pytest.mark.parametrize(
    ("weights", "pairs", "seconds", "rank"),
    [
        (Shape().weights, 5000, 600, 0),
        (60e6, 5000, 1e6, 32),  # too few pairs for every weight
        (60e6, 1_000_000, 600, 32),  # too little time
        (60e6, 1_000_000, 1e6, 0),
        (600e6, 10_000_000, 1e7, 32),  # too much memory
    ],
)
def test_adapters_are_taken_where_the_model_the_corpus_or_the_time_calls_for_them(weights, pairs, seconds, rank):
    assert plan(start_of(weights), pairs, seconds).tuning.lora == rank
    assert plan(start_of(weights), pairs, seconds, lora=8).tuning.lora == 8


def test_a_small_model_learns_a_new_language_on_a_new_models_schedule():
    new = plan(None, 5000, 240).schedule
    known, other = (plan(start_of(Shape().weights, "muon", added), 5000, 240) for added in ([], ["hsb"]))
    assert (other.schedule.lr, other.schedule.warmup_updates) == (new.lr, new.warmup_updates)
    assert known.schedule.lr < new.lr / 4
    assert (known.schedule.weight_decay, other.schedule.weight_decay) == (0, 0.1)
    assert plan(start_of(60e6), 5000, 240, weight_decay=0.05).schedule.weight_decay == 0.05
    assert (known.tuning.start_share, other.tuning.start_share) == (0.25, 0)
