"""A checkpoint's settings are the defaults of the commands that load it. Most of this needs only their parsers."""

import shutil
from argparse import Namespace

import pytest
import torch
from fairseq import options
from support.commands import GTRANS, SCHEDULE, USER_DIR, generate, last_weights, refused, run, train, words

from gtrans_plugin import InputError
from gtrans_plugin.hooks import defaults
from gtrans_plugin.store.checkpoint import model_flags
from gtrans_plugin.store.settings import Decoding

pytestmark = pytest.mark.slow

UNUSUAL = f"""{GTRANS} --residual pre --swiglu --dropout 0.2 --checkpoint-activations --optimizer muon
    --weight-decay 0.1 --lr-scheduler polynomial_decay --total-num-update 9 --warmup-updates 2 --max-tokens 200
    --train-subset test --seed 7 --left-pad-source --max-source-positions 90 --bf16 --cpu --store-ema --ema-decay 0.5
    --save-interval-updates 2"""


def parse(parser, *flags):
    return options.parse_args_and_arch(parser(), words(*flags))


def resumed(data, folder, *flags):
    return parse(options.get_training_parser, data, "--save-dir", folder, *flags)


@pytest.fixture(scope="session")
def unusual(once, data):
    return once("unusual", lambda folder: train(data, folder, UNUSUAL, "--max-update 5"))


@pytest.mark.environment
def test_a_run_resumes_exactly_with_no_flags(data, unusual, tmp_path):
    shutil.copy(unusual / "checkpoint_1_2.pt", tmp_path / "checkpoint_last.pt")
    run("fairseq-train", data, USER_DIR, "--cpu --num-workers 0 --save-dir", tmp_path)
    torch.testing.assert_close(last_weights(tmp_path), last_weights(unusual), atol=0, rtol=0)
    whole, parts = (torch.load(folder / "checkpoint_last.pt") for folder in (unusual, tmp_path))
    torch.testing.assert_close(parts["extra_state"]["ema"], whole["extra_state"]["ema"], atol=0, rtol=0)
    for section in ("task", "dataset", "optimization", "criterion", "optimizer", "lr_scheduler", "ema"):
        assert parts["cfg"][section] == whole["cfg"][section]
    assert model_flags(parts)["checkpoint_activations"]


def test_a_given_flag_wins_and_the_machines_are_not_inherited(data, unusual):
    args = resumed(data, unusual, "--lr 0.5 --dropout 0 --max-tokens 300 --amp")
    assert (args.lr, args.dropout, args.max_tokens_valid, args.amp, args.bf16) == ([0.5], 0, 300, True, False)
    assert (args.arch, args.swiglu, args.optimizer, args.seed, args.max_update) == ("gtrans_tiny", True, "muon", 7, 5)
    assert (args.cpu, args.num_workers) == (False, 1)
    assert [resumed(data, unusual, flag).bf16 for flag in ("", "--fp32", "--reset-optimizer")] == [True, False, False]
    afresh = resumed(data, unusual, "--reset-settings")
    assert (afresh.swiglu, afresh.left_pad_source, afresh.store_ema, afresh.optimizer) == (True, False, False, None)


def test_a_new_limit_lifts_only_those_that_the_run_has_reached(data, unusual, tmp_path):
    assert resumed(data, unusual, "--max-epoch 3").max_update == 0
    assert resumed(data, unusual, "--max-epoch 0").max_update == 5  # the same command again
    shutil.copy(unusual / "checkpoint_1_2.pt", tmp_path / "checkpoint_last.pt")
    assert resumed(data, tmp_path, "--max-epoch 3").max_update == 5


def test_a_new_rate_and_new_settings_of_the_optimiser_reach_it(data, unusual, tmp_path):
    shutil.copy(unusual / "checkpoint_last.pt", tmp_path)
    changes = "--max-update 6 --lr 0.7 --weight-decay 0.3 --muon-momentum 0.5 --adam-betas (0.1,0.2)"
    run("fairseq-train", data, USER_DIR, "--cpu --num-workers 0 --save-dir", tmp_path, changes)
    muon, adam = torch.load(tmp_path / "checkpoint_last.pt")["last_optimizer_state"]["param_groups"]
    assert (muon["momentum"], adam["betas"]) == (0.5, (0.1, 0.2))
    assert [muon["weight_decay"], adam["weight_decay"], adam["lr"]] == pytest.approx([0.3, 0.3, 0.7 * 3 / 7])


@pytest.mark.parametrize("name", ["admin", "bart_translation", "bytenet", "bytenet_lm", "cslm", "gru", "gtrans"])
def test_a_released_model_is_built_again_from_its_own_flags(released, tmp_path, name, monkeypatch):
    monkeypatch.chdir(released)  # where the translator finds its BART
    stored = model_flags(torch.load(shutil.copy(released / f"{name}.pt", tmp_path / "checkpoint_last.pt")))
    args = vars(resumed(released / "data", tmp_path))
    compared = [key for key in stored if key.endswith(("_dim", "_layers", "arch", "task", "optimizer", "residual"))]
    assert len(compared) > 4 and {key: args[key] for key in compared} == {key: stored[key] for key in compared}


def test_a_flag_that_could_have_no_effect_is_refused(data, unusual, checkpoint, tmp_path):
    for folder, flags, message in (
        (unusual, ["--finetune-from-model", checkpoint], "did not start from --finetune-from-model"),
        (unusual, "--fp32 --fp16", "--fp32 excludes --fp16"),
        (tmp_path, "", "give --arch: there is no checkpoint"),
    ):
        with pytest.raises(InputError, match=message):
            resumed(data, folder, flags)
    for flags in (f"--lm-path {checkpoint}", "--prefix-size 2"):
        with pytest.raises(InputError, match="effect"):
            parse(options.get_interactive_generation_parser, data, "--path", checkpoint, flags)


def test_a_save_folder_is_not_taken_over(data, unusual, checkpoint, tmp_path):
    last = shutil.copy(unusual / "checkpoint_last.pt", tmp_path)
    command = ["fairseq-train", data, USER_DIR, SCHEDULE, "--cpu --reset-optimizer --save-dir", tmp_path]
    assert "holds a run" in refused(*command, "--restore-file", checkpoint)
    inside = shutil.copy(checkpoint, tmp_path / "other.pt")
    assert "choose another --save-dir" in refused(*command, "--restore-file", inside)
    assert "does not fit this model" in refused(*command, "--arch gtrans_v2_tiny")
    assert (tmp_path / last).read_bytes() == (unusual / "checkpoint_last.pt").read_bytes()


def test_fine_tuning_and_decoding_take_the_tasks_settings_and_no_others(data, unusual, tmp_path):
    path = unusual / "checkpoint_last.pt"
    tuning = resumed(data, tmp_path, "--finetune-from-model", path)
    assert (tuning.swiglu, tuning.store_ema, tuning.bf16, tuning.max_update) == (True, False, False, 0)
    parsers = (options.get_generation_parser, options.get_interactive_generation_parser, options.get_validation_parser)
    for args in (tuning, *(parse(parser, data, "--path", path) for parser in parsers)):
        assert (args.left_pad_source, args.max_source_positions) == (False, 90)
        assert (args.source_lang, args.target_lang, args.max_tokens, args.train_subset) == ("de", "en", None, "train")


def test_the_task_is_the_checkpoints_unless_a_pretrained_model_gets_parallel_text(data, english, bart, tmp_path):
    again, translating = (resumed(folder, tmp_path, "--finetune-from-model", bart) for folder in (english, data))
    assert (again.task, again.sample_break_mode, translating.task) == ("bart_denoising", "eos", "translation")


def test_a_language_model_is_evaluated_on_samples_like_its_trainings(english, cslm_checkpoint):
    assert parse(options.get_eval_lm_parser, english, "--path", cslm_checkpoint).sample_break_mode == "eos"


def test_the_direction_is_the_checkpoints_and_one_given_language_counts(data, tmp_path):
    train(data, tmp_path, GTRANS, "-s en --max-update 1 --disable-validation")
    sources = generate(data, tmp_path / "checkpoint_last.pt", "--max-len-b 1 --beam 1 --remove-bpe sentencepiece")
    assert sources.last_fields("S") == (data / "test.de-en.en.txt").read_text().splitlines()


def test_a_model_folder_brings_its_own_search(released, monkeypatch):
    monkeypatch.setattr(defaults, "open_folder", lambda _: Namespace(decoding=Decoding(3, 0.6, 1.5, 20)))

    def search(flags):
        args = parse(options.get_generation_parser, released / "folder", "--path", released / "folder/model.pt", flags)
        return args.beam, args.lenpen, args.max_len_a, args.max_len_b

    assert [search(""), search("--beam 2 --max-len-b 9")] == [(3, 0.6, 1.5, 20), (2, 0.6, 0, 9)]
