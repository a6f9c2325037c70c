"""The fast search against fairseq's, on a trained model."""

from argparse import Namespace

import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator
from hypothesis import given
from hypothesis import strategies as st
from support.building import TASK, build, make_batch, make_task
from torch.testing import assert_close

from gtrans_plugin import InputError
from gtrans_plugin.loading.models import load_model
from gtrans_plugin.models.generator import FastGenerator
from gtrans_plugin.nn.candidates import WordScores
from gtrans_plugin.nn.linear import FrozenLinear, Int8Linear
from gtrans_plugin.search.ngrams import block_repeated_ngrams


def load(data, paths, **overrides):
    loaded = load_model(data, paths, overrides)
    models, task = loaded.models, loaded.task
    task.load_dataset("valid")
    dataset = task.dataset("valid")
    return [model.eval() for model in models], task, dataset.collater([dataset[index] for index in range(24)])


def assert_same_as_fairseq(models, task, batch, **options):
    generator = task.build_generator(models, Namespace(**options))
    assert isinstance(generator, FastGenerator)
    fast, stock = generator.generate(models, batch), SequenceGenerator.generate(generator, models, batch)
    for ours, theirs in zip(fast, stock, strict=True):
        assert_close([found["score"] for found in ours], [found["score"] for found in theirs], atol=1e-4, rtol=1e-4)
        by_tokens = {tuple(found["tokens"].tolist()): found["positional_scores"] for found in theirs}
        for found in ours:  # near ties may be in either order
            assert_close(found["positional_scores"], by_tokens[tuple(found["tokens"].tolist())], atol=2e-4, rtol=0)


@pytest.fixture(scope="module")
def loaded(data, checkpoint):
    return load(data, [checkpoint])


@pytest.mark.parametrize("beam", [1, 2, 5, 12])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lenpen": 0.3},
        {"lenpen": 2.0},
        {"unnormalized": True},
        {"max_len_b": 1},
        {"max_len_b": 8},
        {"max_len_a": 0.5, "max_len_b": 2},
        {"min_len": 14, "max_len_b": 25},
        {"unkpen": -9, "max_len_b": 25},
    ],
    ids=str,
)
def test_it_gives_fairseqs_hypotheses_and_scores(loaded, beam, options):
    assert_same_as_fairseq(*loaded, beam=beam, **options)


def test_the_logit_mix_and_ensembles_too(data, checkpoint, admin_checkpoint):
    assert_same_as_fairseq(*load(data, [checkpoint], group_mix="logit"))
    assert_same_as_fairseq(*load(data, [checkpoint, admin_checkpoint]))


def test_the_models_own_length_limit_holds(data, checkpoint):
    models, task, batch = load(data, [checkpoint], max_target_positions=6)
    assert_same_as_fairseq(models, task, batch)


def test_it_follows_weights_that_are_still_being_trained(data, checkpoint, gtrans_run):
    models, task, batch = load(data, [gtrans_run / "checkpoint1.pt", checkpoint])
    generator = task.build_generator(models[:1], Namespace(max_len_b=30))
    generator.generate(models[:1], batch)
    models[0].load_state_dict(models[1].state_dict())
    assert_close(
        [found[0]["score"] for found in generator.generate(models[:1], batch)],
        [found[0]["score"] for found in SequenceGenerator.generate(generator, models[:1], batch)],
    )


@pytest.mark.parametrize(
    "options",
    [
        {"sampling": True},
        {"temperature": 0.5},
        {"no_repeat_ngram_size": 2},
        {"diverse_beam_groups": 5},
        {"match_source_len": True},
        {"print_alignment": "hard"},
        {"beam": 10},  # too wide for this vocabulary
    ],
    ids=str,
)
def test_other_options_go_to_fairseqs_generator(options):
    assert not isinstance(TASK.build_generator([build("--arch gtrans_tiny")], Namespace(**options)), FastGenerator)


def test_one_switch_forces_fairseqs_generator(monkeypatch):
    task = make_task(100)
    models = [build("--arch gtrans_tiny", task)]
    assert isinstance(task.build_generator(models, Namespace()), FastGenerator)
    monkeypatch.setenv("GTRANS_STOCK_SEARCH", "1")
    assert type(task.build_generator(models, Namespace())) is SequenceGenerator


def test_weights_that_are_not_finite_are_named():
    model = build("--arch gtrans_tiny")
    torch.nn.init.constant_(model.decoder.layers[0].fc1.bias, torch.nan)
    with pytest.raises(InputError, match="not finite"):
        TASK.build_generator([model], Namespace(max_len_b=3)).generate([model], make_batch())


@given(vocabulary=st.integers(10, 1500), beams=st.integers(1, 4), count=st.integers(1, 8), seed=st.integers(0, 9))
def test_the_best_candidates_are_those_of_a_plain_topk(vocabulary, beams, count, seed):
    torch.manual_seed(seed)
    log_probs, totals = torch.randn(3, beams, vocabulary), torch.randn(3, beams)
    log_probs[0, :, -1] = 9  # in the short last block
    scores, places = (log_probs + totals[:, :, None]).flatten(1).topk(count)
    for form in (WordScores(log_probs), WordScores(log_probs.exp(), are_logs=False)):
        assert_close(form.best(totals, count), (scores, places // vocabulary, places % vocabulary))


@given(tokens=st.lists(st.integers(0, 2), max_size=9), size=st.integers(1, 4))
def test_ngram_blocking_equals_brute_force(tokens, size):
    def repeats(word):
        extended = [*tokens, word]
        ngrams = [extended[start : start + size] for start in range(len(extended) - size + 1)]
        return bool(ngrams) and ngrams[-1] in ngrams[:-1]

    blocked = block_repeated_ngrams(torch.tensor([tokens], dtype=torch.int64), torch.zeros(1, 3), size)
    assert blocked[0].tolist() == [-torch.inf if repeats(word) else 0 for word in range(3)]


@pytest.mark.parametrize("rows", [1, 5, 200])
@pytest.mark.environment
def test_frozen_products_equal_the_plain_one(rows):
    linear, x = torch.nn.Linear(512, 600), torch.randn(rows, 2, 512)[:, :1]
    assert_close(FrozenLinear(linear.weight, linear.bias)(x), linear(x))
    with torch.autocast("cpu"):
        assert_close(FrozenLinear(linear.weight, linear.bias)(x.bfloat16()), linear(x), atol=0.03, rtol=0)
    assert_close(Int8Linear(linear.weight, linear.bias)(x), linear(x), atol=0.06, rtol=0)
