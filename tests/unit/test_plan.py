"""The parts of `gtrans train` that need no training: its plan, schedule, settings and choice."""

import gzip
import json
from argparse import Namespace
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from fairseq.optim import FairseqOptimizer
from support.building import build, parse

from gtrans_plugin import InputError
from gtrans_plugin.cli import main
from gtrans_plugin.device import Device
from gtrans_plugin.hooks.training import tell_time
from gtrans_plugin.optim import TimedSchedule
from gtrans_plugin.text.subwords import learn_subwords
from gtrans_plugin.training import planning, recipe, speed
from gtrans_plugin.training.choice import choose
from gtrans_plugin.training.config import as_yaml, read_settings
from gtrans_plugin.training.launch import Training
from gtrans_plugin.training.plan import Schedule
from gtrans_plugin.training.record import Choice
from gtrans_plugin.training.settings import Settings

CPU, GPU = Device(is_gpu=False, threads=2), Device(is_gpu=True)
MINUTE, HOUR = 60, 3600


@pytest.fixture(autouse=True)
def _known_speed(monkeypatch):
    monkeypatch.setattr(speed, "core_speed", lambda: 7e9)


def timed(**settings):
    optimizer = FairseqOptimizer(None)
    optimizer._optimizer = torch.optim.SGD([torch.zeros(1)], lr=0)
    usual = {"lr": [1.0], "warmup_updates": 10, "stop_time_hours": 100 / HOUR, "max_update": 0}
    return TimedSchedule(Namespace(**usual | settings), optimizer)


def rate(schedule, updates, seconds):
    schedule.seconds = seconds
    schedule.step_update(updates)
    return schedule.optimizer.get_lr()


def test_the_rate_warms_up_by_updates_and_falls_by_the_clock_over_a_restart():
    first, resumed = timed(), timed()
    assert [rate(first, 4, 10), rate(first, 9, 20), rate(first, 11, 40)] == pytest.approx([0.5, 1, 0.75])
    resumed.load_state_dict(first.state_dict())
    assert resumed.step_update(11) == pytest.approx(0.75)
    assert [rate(resumed, 12, 60), rate(resumed, 13, 100), rate(resumed, 14, 101)] == pytest.approx([0.5, 0, 0])


def test_a_slow_machine_ends_its_warm_up_by_the_clock_and_a_limit_on_updates_counts_too():
    slow, limited = timed(warmup_updates=1000), timed(warmup_updates=0, max_update=20)
    assert [rate(slow, 1, 15), rate(slow, 2, 30), rate(slow, 3, 65)] == pytest.approx([0.5, 1, 0.5])
    assert [rate(limited, updates, 0) for updates in (0, 15, 20)] == pytest.approx([1, 0.25, 0])
    with pytest.raises(InputError, match="needs --stop-time-hours"):
        timed(stop_time_hours=0)


@pytest.mark.parametrize(("ranks", "averaged", "expected"), [(1, None, 7), (2, None, 0), (2, 7, 7)])
def test_ranks_read_only_the_time_that_they_agree_on(ranks, averaged, expected):
    trainer = SimpleNamespace(data_parallel_world_size=ranks, _cumulative_training_time=averaged, lr_scheduler=timed())
    trainer.cumulative_training_time, trainer.lr_step_update = lambda: 7, lambda: None
    tell_time(trainer)
    assert trainer.lr_scheduler.seconds == expected


def survey(pairs):
    return planning.Survey(pairs, 20 * pairs, frozenset("abc "), words=10**5)


@pytest.mark.parametrize(
    ("pairs", "where", "seconds", "width"),
    [
        (29_000, GPU, 10 * HOUR, 128),
        (200_000, CPU, 30 * MINUTE, 128),
        (200_000, GPU, 30 * MINUTE, 256),
        (5_000_000, GPU, MINUTE, 128),
        (5_000_000, GPU, None, 512),
        (5_000_000, CPU, None, 128),
    ],
)
def test_the_size_follows_the_corpus_the_device_and_the_time(pairs, where, seconds, width):
    assert planning.choose_shape(survey(pairs), where, seconds).width == width


def test_more_passes_bring_more_regularisation():
    schedules = [
        planning.choose_schedule(500_000, planning.TINY.weights, 1, CPU, time * MINUTE) for time in (1, 10, 30, 300)
    ]
    assert [(one.dropout, one.rdrop_alpha) for one in schedules] == [(0, 0), (0.1, 0), (0.2, 0), (0.3, 3)]


@pytest.mark.parametrize(
    "lines",
    [
        ["Ein Hund.", "A dog."],
        ["a", "1 2"],
        ["".join(map(chr, range(at, at + 20))) for at in range(0x4E00, 0x6000, 20)],
    ],
    ids=["two sentences", "no word", "more characters than the usual vocabulary"],
)
def test_the_vocabulary_can_be_learned_from_any_text(lines, tmp_path):
    (tmp_path / "text").write_text("\n".join(lines), "utf-8")
    size = planning.choose_shape(planning.Survey.of([tmp_path / "text"]), CPU, None).vocab_size
    assert learn_subwords(iter(lines), size, 1.0, 1, placeholders=True)


def test_compressed_text_has_as_many_tokens_as_plain_text(tmp_path):
    text = b"A dog runs.\n" * 1000
    (tmp_path / "text").write_bytes(text)
    (tmp_path / "text.gz").write_bytes(gzip.compress(text))
    assert [planning.Survey.of([tmp_path / name]).tokens for name in ("text", "text.gz")] == [4000, 4000]


def planned_flags(given, seconds=MINUTE):
    schedule = planning.choose_schedule(10**6, planning.TINY.weights, 5e-3, CPU, seconds)
    flags = recipe.planned_flags(recipe.new_model(planning.TINY), "muon", schedule, seconds, {}, given.split())
    return " ".join(flag.replace(" ", "") for flag in [*flags, *given.split()])


def test_the_plan_counts_the_weights_of_the_model_that_it_builds():
    model = build(planned_flags("--share-all-embeddings"))
    assert model.config.unknown_to("xlmr") == ["--rotary-positions", "--swiglu", "--qk-norm"]
    counted = replace(planning.TINY, vocab_size=20).weights
    assert sum(map(torch.numel, model.parameters())) == pytest.approx(counted, rel=0.02)


def test_the_users_flags_win_and_take_their_dependants_away():
    args = parse(planned_flags("--lr=0.5 --arch gru_encdec_tiny --optimizer sgd --lr-scheduler fixed --max-epoch 3"))
    assert (args.lr, args.arch, args.optimizer, args.save_interval) == ([0.5], "gru_encdec_tiny", "sgd", 1)
    assert "--encoder-layers" not in planned_flags("-a gru_encdec_tiny")
    assert args.stop_time_hours == pytest.approx(1 / 60, rel=1e-3) and args.criterion == "fused_probability"


def test_a_short_run_takes_longer_steps_sooner():
    usual = Schedule(5e-3, 200, 2048, 0.1, 0, 0.9, 250)
    short, medium, long = (
        planning.adapt_to_short_run(usual, planning.TINY.weights, CPU, time * MINUTE) for time in (0.1, 10, 600)
    )
    assert (short.lr, long) == (0.014, usual) and short.lr > medium.lr > long.lr and short.warmup_updates < 20


@pytest.mark.parametrize("peak", [0.6, 1.0, 2.0])
def test_the_choice_finds_the_best_weights_and_penalty(peak):
    weights = [Choice("last", ema=False), Choice("last", ema=True), Choice("best", ema=False)]

    def bleu(choice):
        return 30 + choice.ema - abs(choice.lenpen - peak)

    assert choose(weights, bleu, lambda: HOUR)[0] == Choice("last", True, peak)
    assert list(choose(weights, bleu, lambda: -1)[1]) == weights[:1]


def test_the_log_forgets_what_a_restart_went_back_over(tmp_path):
    lines = [
        f"now | INFO | valid | {json.dumps({'valid_num_updates': str(at), 'valid_loss': str(loss)})}"
        for at, loss in [(1, 9), (2, 8), (3, 7), (2, 6)]
    ]
    (tmp_path / "train.log").write_text("\n".join([*lines, 'now | INFO | valid | {"valid_num_up{}']))
    assert Training(tmp_path, tmp_path, []).records("valid") == [
        {"num_updates": 1, "loss": 9},
        {"num_updates": 2, "loss": 6},
    ]


def test_settings_keep_odd_text_through_their_file(tmp_path):
    corpora, flags = [f"{tmp_path}/${{x}}: #1 é.tsv"], ["--eval-bleu-args", '{"beam": 2}', "--seed", "010"]
    settings = Settings(
        corpora, "no", "on", 2.5, columns="1,2", trust_corpus=True, flags=flags, plan={"lr": 1e-5, "width": 64}
    )
    (tmp_path / "config.yaml").write_text(as_yaml(settings), "utf-8")
    assert read_settings(tmp_path / "config.yaml") == settings
    (tmp_path / "config.yaml").write_text("corpora: [a.tsv]\nsource_lang: no\nplan: {lr: 5e-3}")
    assert read_settings(tmp_path / "config.yaml") == Settings([f"{tmp_path}/a.tsv"], "no", plan={"lr": 0.005})


@pytest.mark.parametrize(
    ("config", "words", "message"),
    [
        ("minuts: 3", "", "has a setting 'minuts'"),
        ("plan: {dropout: 1}", "", "dropout must be at least 0 and below 1"),
        ("corpora: a.tsv", "", "corpora must be a list"),
        ("a: b\n c: d", "", "line 2: not YAML"),
        ("trust_corpus: 2", "", "trust_corpus must be True or False"),
        ("from: [a]", "", "from must be a path"),
        ("plan: {width: 8}", "--from .", "the plan's width has no use with --from"),
        ("- a", "", "expected lines like"),
        (None, "--minutes nan", "--minutes must be a number above 0"),
        (None, "-s ../de", "--source-lang must be a code of letters"),
        (None, "--valid missing", "no file missing"),
        (None, "--monolingual missing", "cannot read missing"),
        (None, "--from .", "--from . is not a model folder"),
        (None, "--from . --monolingual x", "--monolingual has no use with --from"),
        (None, "-- --save-dir=x", "give --output before --"),
        (None, "-- --distributed-world-size 0", "--distributed-world-size cannot be 0"),
        (None, "-- more.tsv", "'more.tsv' is not a flag"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(config, words, message, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    (tmp_path / "config.yaml").write_text(config or "minutes: 1")
    with pytest.raises(SystemExit, match=message):
        main(["train", str(text / "train"), *f"-s de -t en --output run --config config.yaml {words}".split()])
    assert not (tmp_path / "run").exists()
