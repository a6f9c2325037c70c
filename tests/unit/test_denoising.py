"""BART's noises, measured from their output, and the task that applies them."""

import math

import numpy as np
import pytest
import torch
from fairseq.tasks import setup_task
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf
from support.commands import PRETRAINING, USER_DIR, last_weights, refused, run, train

from gtrans_plugin import InputError
from gtrans_plugin.tasks.denoising import BartDenoisingConfig
from gtrans_plugin.tasks.noise import Noise

MASK = -1
NONE = {"text_infilling": 0, "sentence_permutation": 0}


def noised(settings, size=100, count=600, sentences=1):
    """The tokens are their own positions, so what happened to each can be read off."""
    noise, random = Noise(**NONE | settings), np.random.default_rng(0)
    return [noise(np.split(np.arange(size), sentences), MASK, random) for _ in range(count)]


def shares(samples, size=100):
    """Of the tokens: how many are gone, and how many masks there are."""
    tokens = np.concatenate(samples)
    return 1 - (tokens != MASK).sum() / size / len(samples), (tokens == MASK).sum() / size / len(samples)


@pytest.mark.parametrize(
    ("settings", "gone", "masks"),
    [
        ({}, 0, 0),
        ({"token_masking": 0.15}, 0.15, 0.15),
        ({"token_deletion": 0.2}, 0.2, 0),
        ({"text_infilling": 0.3}, 0.3, 0.1),
        ({"text_infilling": 0.4, "span_length": 8}, 0.4, 0.05),
        ({"text_infilling": 0.3, "token_masking": 0.1, "token_deletion": 0.2, "document_rotation": 1}, 0.6, 0.2),
    ],
)
def test_the_rates_are_the_flags(settings, gone, masks):
    assert shares(noised(settings)) == pytest.approx((gone, masks), abs=0.01)


def test_the_rate_holds_for_short_sentences():
    assert shares(noised({"text_infilling": 0.3}, size=8, count=5000), size=8) == pytest.approx((0.3, 0.1), abs=0.01)


@pytest.mark.parametrize("mean", [3.0, 1.5])
def test_span_lengths_are_poisson_with_zero(mean):
    lengths = []
    for sample in noised({"text_infilling": 0.3, "span_length": mean}):
        for before, token, after in zip(sample, sample[1:], sample[2:], strict=False):
            if token == MASK and MASK not in (before, after):
                lengths.append(after - before - 1)
    poisson = [math.exp(-mean) * mean**length / math.factorial(length) for length in range(8)]
    assert np.bincount(lengths)[:8] / len(lengths) == pytest.approx(poisson, abs=0.02)


@pytest.mark.parametrize("chance", [1, 0.3])
def test_permutation_moves_whole_sentences(chance):
    samples = noised({"sentence_permutation": chance}, sentences=10)
    assert all(sorted(sample.reshape(10, 10).tolist()) == np.arange(100).reshape(10, 10).tolist() for sample in samples)
    assert np.mean([(np.diff(sample) != 1).any() for sample in samples]) == pytest.approx(chance, abs=0.05)


@pytest.mark.parametrize("chance", [1, 0.3])
def test_rotation_starts_at_any_token(chance):
    samples = noised({"document_rotation": chance})
    assert all((sample == (np.arange(100) + sample[0]) % 100).all() for sample in samples)
    starts = [sample[0] for sample in samples if sample[0]]
    assert len(starts) / len(samples) == pytest.approx(chance, abs=0.05) and np.mean(starts) == pytest.approx(50, abs=5)


@given(size=st.integers(1, 12), infilling=st.floats(0, 1), length=st.floats(0.1, 20))
def test_what_is_left_keeps_its_order(size, infilling, length):
    for sample in noised({"text_infilling": infilling, "span_length": length}, size, count=5):
        assert (np.diff(sample[sample != MASK]) > 0).all()


@pytest.mark.parametrize("settings", [{"token_masking": 0.8}, {"document_rotation": 2}, {"span_length": 0}])
def test_an_impossible_noise_names_its_flag(settings):
    with pytest.raises(InputError, match=next(iter(settings)).replace("_", "-")):
        Noise(**settings)


@pytest.fixture(scope="module")
def documents(tmp_path_factory):
    """Two documents whose sentences have no full stops, with a run of blank lines between them."""
    folder = tmp_path_factory.mktemp("documents")
    (folder / "train.en").write_text("aaaa\nbbbb\ncccc\ndddd\n\n\n\neeee\nffff\n")
    run("gtrans prepare -s en --characters --trainpref", folder / "train", "--destdir", folder)
    return folder


def samples(folder, epoch=1, **settings):
    config = BartDenoisingConfig("bart_denoising", str(folder), **{"seed": 1, "dataset_impl": None} | settings)
    task = setup_task(OmegaConf.structured(config))
    task.load_dataset("train")
    dataset = task.dataset("train")
    dataset.set_epoch(epoch)

    def spell(tokens):
        return "".join(task.dictionary[token] for token in tokens)

    return [(spell(dataset[i]["source"]), spell(dataset[i]["target"])) for i in sorted(dataset.ordered_indices())]


def test_samples_keep_to_documents_and_sentences(documents):
    assert [target for _, target in samples(documents)] == ["<s>aaaabbbbccccdddd</s>", "<s>eeeeffff</s>"]
    short = ["<s>aaaabbbb</s>", "<s>ccccdddd</s>", "<s>eeeeffff</s>"]
    assert [target for _, target in samples(documents, tokens_per_sample=12)] == short
    assert len(samples(documents, sample_break_mode="eos")) == 6
    orders = {samples(documents, epoch, text_infilling=0)[1][0] for epoch in range(1, 9)}
    assert orders == {"<s>eeeeffff</s>", "<s>ffffeeee</s>"}


def test_the_noise_follows_the_seed_and_the_epoch_alone(documents):
    first = samples(documents)
    np.random.seed(5)
    assert samples(documents) == first and "<mask>" in first[0][0]
    assert samples(documents, epoch=2) != first != samples(documents, seed=2)


def test_the_language_model_has_no_source(documents):
    assert samples(documents, objective="language_model")[1] == ("<s></s>", "<s>eeeeffff</s>")


def test_masked_seq2seq_predicts_only_the_half_that_it_masks(documents):
    found = {samples(documents, epoch, objective="masked_seq2seq")[1] for epoch in range(1, 30)}
    text = "eeeeffff"
    assert found == {(f"<s>{text[:i]}{'<mask>' * 4}{text[i + 4 :]}</s>", f"<s>{text[i : i + 4]}</s>") for i in range(5)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objective": "language_model", "token_masking": 0.1}, "no use with --objective language_model"),
        ({"final_without_dropout": 0.1, "max_update": 0}, "needs --max-update"),
        ({"final_without_dropout": 10, "max_update": 5}, "must be from 0 to 1"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(documents, settings, message):
    with pytest.raises(InputError, match=message):
        samples(documents, **settings)


@pytest.mark.slow
def test_dropout_stops_for_the_last_share_of_the_updates(english, tmp_path):
    """With a rate of 0 the weights stay, so a loss is that of a run without dropout only if it has none itself."""

    def losses(name, flags):
        schedule = "--lr 0 --max-update 10 --log-interval 1 --disable-validation --sample-break-mode eos"
        return [
            one["loss"] for one in train(english, tmp_path / name, PRETRAINING, schedule, flags).logged("train_inner")
        ]

    dropped = losses("some", "--dropout 0.7 --attention-dropout 0.7 --relu-dropout 0.7 --final-without-dropout 0.3")
    same = [one == other for one, other in zip(dropped, losses("none", ""), strict=True)]
    assert same[7:] == [True] * 3 and not same[6] and sum(same) < 6


@pytest.mark.slow
def test_pretraining_learns(english, bart):
    result = run("fairseq-validate", english, USER_DIR, "--path", bart, "--max-tokens 600 --log-format json")
    assert float(result.logged("valid")[-1]["valid_nll_loss"]) < 4  # of 8.8 at the start


@pytest.mark.slow
def test_bart_base_gets_the_same_noise_in_each_epoch_with_workers_as_without(english, tmp_path):
    flags = "--arch bart_base --encoder-attention-heads 2 --decoder-attention-heads 2 --decoder-ffn-embed-dim 64"
    flags += " --train-subset test --max-epoch 2 --cpu --num-workers"
    forking = "import multiprocessing; multiprocessing.set_start_method('fork', force=True)"
    for workers in ("0", "1"):
        result = train(english, tmp_path / workers, PRETRAINING, flags, workers, before=forking)
        assert len(result.logged("valid")) == 2 and "Warning" not in result.err
    torch.testing.assert_close(last_weights(tmp_path / "1"), last_weights(tmp_path / "0"), atol=0, rtol=0)


def test_parallel_data_gets_a_message(data):
    assert "no readable dict.txt" in refused(
        "fairseq-train", data, USER_DIR, PRETRAINING, "--max-tokens 99 --optimizer adam"
    )
