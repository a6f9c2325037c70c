"""The parts of `gtrans train` that need no training: its plan, schedule, settings and choice."""

import gzip
import json
import math
import threading
from argparse import Namespace
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
import torch
from fairseq.optim import FairseqOptimizer
from support.building import build, parse

from gtrans_plugin import InputError
from gtrans_plugin.cli import main
from gtrans_plugin.device import BATCH_PARTS, Device
from gtrans_plugin.hooks.training import tell_time
from gtrans_plugin.optim import TimedSchedule
from gtrans_plugin.text.subwords import learn_subwords
from gtrans_plugin.training import memory, planning, recipe, report, speed, threads
from gtrans_plugin.training.choice import choose
from gtrans_plugin.training.config import as_yaml, read_settings
from gtrans_plugin.training.flags import as_flags, value_of
from gtrans_plugin.training.launch import Training
from gtrans_plugin.training.plan import Overheads, Schedule, Shape, Speed
from gtrans_plugin.training.record import Choice
from gtrans_plugin.training.settings import Settings
from gtrans_plugin.training.sizes import TINY, with_vocabulary
from gtrans_plugin.training.survey import Survey

MINUTE, HOUR = 60, 3600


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
    untimed = timed(warmup_updates=0, max_update=20, stop_time_hours=0)
    assert [rate(untimed, updates, 1e6) for updates in (0, 15)] == pytest.approx([1, 0.25])
    with pytest.raises(InputError, match="needs --stop-time-hours or --max-update"):
        timed(stop_time_hours=0)


@pytest.mark.parametrize(("ranks", "averaged", "expected"), [(1, None, 7), (2, None, 0), (2, 7, 7)])
def test_ranks_read_only_the_time_that_they_agree_on(ranks, averaged, expected):
    trainer = SimpleNamespace(data_parallel_world_size=ranks, _cumulative_training_time=averaged, lr_scheduler=timed())
    trainer.task, trainer.cumulative_training_time, trainer.lr_step_update = None, lambda: 7, lambda: None
    tell_time(trainer)
    assert trainer.lr_scheduler.seconds == expected


@dataclass
class Machine:
    """A simulated device. An update waits for Python or for the products, and a CPU does one after the other."""

    device: Device
    python_seconds: float
    products: float  # weights times tokens, in a second
    memory: float = math.inf  # in weights times tokens
    gain_of_parts: float = 1
    gain_of_compiling: float = 1
    compile_seconds: float = 60
    pace_after_compiling: float = 1  # other work has begun or ended meanwhile

    def plan(self, pairs, seconds, flags=(), words=None, **given):
        self.timed, self.compiled = [], 0
        text = Survey(pairs, 20 * pairs, frozenset("abc "), words or pairs // 2 + 15_000)
        settings = Settings(flags=flags, plan=given)
        return planning.make_plan(settings, text, self.device, None, seconds, self.build)

    def seconds(self, weights, tokens, parts=1):
        if weights * tokens > self.memory:
            return math.inf
        times = self.python_seconds, weights * tokens / self.products
        return (max if self.device.is_gpu else sum)(times) / (self.gain_of_parts if parts > 1 else 1)

    def build(self, shape):
        def update_seconds(tokens, parts):
            self.timed.append((shape.width, tokens))
            return self.seconds(shape.weights, tokens, parts)

        def compiled_seconds(tokens):
            self.compiled += 1
            self.products *= self.pace_after_compiling
            return self.compile_seconds, self.seconds(shape.weights, tokens) / self.gain_of_compiling

        overheads = Overheads(3, shape.weights * 4e-9, 0.1, self.seconds(shape.weights, 512) / 256)
        return SimpleNamespace(
            update_seconds=update_seconds, compiled_seconds=compiled_seconds, overheads=lambda: overheads
        )


H100 = Machine(Device(is_gpu=True), 0.04, 8e13, memory=8e12)
MACHINES = {
    "old laptop": Machine(Device(is_gpu=False), 0.2, 3e9),
    "two cores": Machine(Device(is_gpu=False, threads=2), 0.06, 1.8e10, gain_of_parts=1.2),
    "workstation": Machine(Device(is_gpu=False, threads=16), 0.05, 1.2e11),
    "small card": Machine(Device(is_gpu=True), 0.06, 3e12, memory=1.5e11),
    "H100": H100,
    "eight H100s": replace(H100, device=Device(is_gpu=True, ranks=8)),
}


@pytest.mark.parametrize(
    ("machine", "pairs", "seconds", "width", "batch"),
    [
        ("two cores", 29_000, 10 * MINUTE, 128, 2048),
        ("old laptop", 29_000, MINUTE, 128, 1024),
        ("two cores", 200_000, 30 * MINUTE, 128, 4096),
        ("two cores", 5_000_000, None, 128, 8192),
        ("workstation", 200_000, 8 * HOUR, 256, 16_384),
        ("small card", 4_500_000, 8 * HOUR, 512, 2048),
        ("H100", 5000, HOUR, 128, 2048),
        ("H100", 29_000, 10 * HOUR, 128, 4096),
        ("H100", 4_500_000, 10 * MINUTE, 512, 65_536),
        ("eight H100s", 40_000_000, 4 * HOUR, 1024, 16_384),
    ],
)
def test_the_size_and_the_batch_follow_the_corpus_the_speed_and_the_time(machine, pairs, seconds, width, batch):
    plan = MACHINES[machine].plan(pairs, seconds)
    assert (plan.shape.width, plan.schedule.max_tokens) == (width, batch)


@pytest.mark.parametrize("name", MACHINES)
def test_every_plan_fits_its_machine_and_its_time(name):
    machine, corpora = MACHINES[name], (5000, 60_000, 500_000, 4_500_000, 40_000_000)
    times = (2 * MINUTE, 10 * MINUTE, HOUR, 24 * HOUR)
    plans = {(pairs, seconds): machine.plan(pairs, seconds) for pairs in corpora for seconds in times}
    for (pairs, seconds), plan in plans.items():
        schedule, weights, ranks = plan.schedule, plan.shape.weights, machine.device.ranks
        tokens = schedule.max_tokens * (2 if schedule.rdrop_alpha else 1)
        assert plan.speed.update_seconds == machine.seconds(weights, tokens, schedule.batch_parts) < math.inf
        updates = min(seconds / plan.speed.update_seconds, schedule.max_updates)
        assert schedule.max_updates * schedule.max_tokens * ranks / (20 * pairs) == pytest.approx(150, rel=0.01)
        assert schedule.warmup_updates < updates / 4 and schedule.validate_every < updates / 2
        assert schedule.patience * schedule.validate_every > updates / 6
        assert plan.shape.width == 128 or updates * tokens * ranks > 5 * weights

        valid_tokens = 20 * schedule.valid_pairs
        kept = planning.reserve(plan.speed, ranks, 5, seconds, valid_tokens, 20_000)
        assert kept > 8 + plan.speed.overheads.translating(valid_tokens) + plan.speed.overheads.translating(20_000)
        assert seconds < HOUR or kept < 0.1 * seconds
        larger = [other for (more, longer), other in plans.items() if more >= pairs and longer >= seconds]
        assert all(other.shape.weights >= weights for other in larger)


@pytest.mark.parametrize(
    ("pairs", "seconds", "given", "expected"),
    [
        (60_000, 10 * MINUTE, {}, ((4, 2), 8000, "lexical")),
        (60_000, 2 * HOUR, {}, ((4, 4), 8000, "lexical")),
        (20_000, 10 * MINUTE, {"words": 54_000}, ((4, 2), 8000, "lexical")),
        (60_000, 10 * MINUTE, {"words": 113_000}, ((4, 2), 16_000, "lexical")),
        (3000, 10 * MINUTE, {"words": 20_000}, ((4, 2), 4000, "lexical")),
        (60_000, 10 * MINUTE, {"words": 3000}, ((4, 2), 2000, "lexical")),
        (60_000, 10 * MINUTE, {"layers": 6}, ((6, 6), 8000, "lexical")),
        (60_000, 2 * HOUR, {"decoder_layers": 1, "source_fusion": "none"}, ((4, 1), 8000, "none")),
    ],
)
def test_the_decoder_follows_the_time_and_the_vocabulary_the_text(pairs, seconds, given, expected):
    shape = MACHINES["two cores"].plan(pairs, seconds, **given).shape
    assert (shape.depths, shape.vocab_size, shape.source_fusion) == expected


def test_only_a_short_run_has_plain_layers():
    shapes = [MACHINES["two cores"].plan(60_000, seconds).shape for seconds in (10 * MINUTE, 2 * HOUR)]
    flags = [" ".join(as_flags(recipe.new_model(shape) | {"share_all_embeddings": True})) for shape in shapes]
    assert [(one.swiglu, one.qk_norm) for one in map(parse, flags)] == [(False, False), (True, True)]


@pytest.mark.parametrize(
    ("seconds", "given", "expected"),
    [
        (30, {}, False),
        (30, {"counted_embeddings": True}, True),
        (5 * MINUTE, {}, True),
        (5 * MINUTE, {"counted_embeddings": False}, False),
    ],
)
def test_embeddings_are_counted_if_the_time_repays_it(seconds, given, expected):
    shape = MACHINES["two cores"].plan(60_000, seconds, **given).shape
    assert ("--counted-embeddings" in as_flags(recipe.new_model(shape))) == expected


def test_a_gpu_has_time_to_try_every_candidate():
    speed = Speed(0.04, Overheads(start=6, save=0.02, load=0.3, decoding=2e-5))
    assert planning.reserve(speed, 8, 5, 10 * MINUTE, 15_000, 0) > 2 * (5 + 6) + 8 * (0.32 + 0.3)


def test_a_cpu_times_no_model_that_it_could_not_train():
    machine = MACHINES["two cores"]
    machine.plan(40_000_000, 10 * MINUTE)
    assert sorted(machine.timed) == [(128, 2048), (128, 2048), (128, 4096)] and not machine.compiled


def test_more_passes_bring_more_regularisation():
    schedules = [MACHINES["two cores"].plan(25_000, time * MINUTE).schedule for time in (1, 9, 30, 300)]
    assert [(one.dropout, one.rdrop_alpha) for one in schedules] == [(0, 0), (0.1, 0), (0.2, 0), (0.3, 3)]


@pytest.mark.parametrize(
    ("pairs", "seconds", "shared", "settings", "expected"),
    [
        (10_000, 20 * MINUTE, 0.2, {}, (0.7, 0.08, 0)),
        (10_000, 2 * HOUR, 0.2, {}, (0.7, 0.08, 3)),
        (10_000, 20 * MINUTE, 0.2, {"plan": {"both_directions": 0}}, (0, 0.08, 3)),
        (10_000, 20 * MINUTE, 0.2, {"flags": ["--both-directions", "0"]}, (0, 0.08, 3)),
        (10_000, 2 * HOUR, 0.2, {"flags": ["--subword-sampling=0", "--rdrop-alpha", "0"]}, (0.7, 0, 0)),
        (10_000, 4 * MINUTE, 0.2, {}, (0, 0, 0)),
        (10_000, None, 0.2, {}, (0, 0, 3)),
        (10_000, 2 * HOUR, 0.8, {}, (0, 0, 3)),
        (10_000, 2 * HOUR, 0.2, {"flags": ["--max-epoch", "5"]}, (0, 0, 0)),
        (10_000, 2 * HOUR, 0.2, {"flags": ["--num-batch-buckets", "4"]}, (0, 0, 3)),
        (10_000, 2 * HOUR, 0.2, {"monolingual": __file__}, (0, 0, 3)),
        (200_000, 1000 * HOUR, 0.2, {}, (0, 0, 3)),
    ],
)
def test_a_small_corpus_of_two_languages_is_varied_if_it_gets_many_epochs(pairs, seconds, shared, settings, expected):
    machine, text = MACHINES["two cores"], Survey(pairs, 20 * pairs, frozenset("abc "), 30_000, shared)
    machine.timed, machine.compiled = [], 0
    schedule = planning.make_plan(Settings(**settings), text, machine.device, None, seconds, machine.build).schedule
    assert (schedule.both_directions, schedule.subword_sampling, schedule.rdrop_alpha) == expected


def test_both_directions_count_as_twice_the_pairs_for_dropout():
    plan = MACHINES["two cores"].plan
    both, one = (plan(25_000, 80 * MINUTE, both_directions=share).schedule for share in (0.7, 0))
    assert (both.dropout, both.rdrop_alpha, one.dropout, one.rdrop_alpha) == (0.2, 0, 0.3, 3)


def decay_in_flags(plan, given=()):
    return value_of([*recipe.planned_flags({}, "muon", plan.schedule, 60, {}, given), *given], "--weight-decay")


@pytest.mark.parametrize("flags", [[], ["--lr", "4e-3"]])
def test_a_short_run_of_many_epochs_shrinks_its_weights_as_much_as_a_long_one(flags):
    plan = MACHINES["two cores"].plan(9000, 20 * MINUTE, flags)
    schedule, updates = plan.schedule, plan.speed.updates
    left = math.prod(1 - schedule.weight_decay * schedule.lr * (1 - step / updates) for step in range(updates))
    assert left == pytest.approx(math.exp(-2), rel=0.1) and decay_in_flags(plan) == str(schedule.weight_decay)


@pytest.mark.parametrize(
    ("pairs", "seconds", "flags", "given", "expected"),
    [
        (9000, 3 * MINUTE, [], {}, "0.1"),  # few epochs
        (9000, 3 * MINUTE, [], {"both_directions": 0.7}, "0.1"),
        (9000, None, [], {}, "0.1"),
        (9000, 20 * MINUTE, ["--lr", "0.05"], {}, "0.1"),
        (10_000, 20 * MINUTE, [], {}, "0.1"),  # many pairs
        (500, MINUTE, [], {}, "0.4"),
        (500, MINUTE, [], {"weight_decay": 0}, "0"),
        (500, MINUTE, ["--weight-decay", "0.02"], {"weight_decay": 0.3}, "0.02"),
    ],
)
def test_the_weight_decay_keeps_to_its_limits_and_to_the_user(pairs, seconds, flags, given, expected):
    plan = MACHINES["two cores"].plan(pairs, seconds, flags, **given)
    assert decay_in_flags(plan, flags) == expected == str(plan.schedule.weight_decay)


@pytest.mark.parametrize(("given", "expected"), [({}, (0, None)), ({"weight_decay": 0.25}, (0.25, "0.25"))])
def test_the_users_optimizer_gets_only_the_users_weight_decay(given, expected):
    plan = MACHINES["two cores"].plan(500, MINUTE, flags := ["--optimizer", "adam"], **given)
    assert (plan.schedule.weight_decay, decay_in_flags(plan, flags)) == expected


def test_the_plan_shows_and_checks_the_flags_of_its_methods():
    plan = MACHINES["two cores"].plan(25_000, MINUTE, ["--typo-share", "0.03", "--source-fusion", "none"])
    assert (plan.schedule.typo_share, plan.shape.source_fusion) == (0.03, "none")
    with pytest.raises(InputError, match="--both-directions must be at least 0 and below 1"):
        MACHINES["two cores"].plan(25_000, MINUTE, ["--both-directions", "70"])


def test_a_flag_wins_over_its_key_in_the_plan_as_it_does_in_the_training():
    flags = ["--dropout", "0.3", "--max-tokens", "1000", "--both-directions", "0"]
    keys = {"dropout": 0.1, "max_tokens": 4096, "both_directions": 0.5}
    schedule = MACHINES["two cores"].plan(25_000, HOUR, flags, **keys).schedule
    assert (schedule.dropout, schedule.max_tokens, schedule.both_directions) == (0.3, 1000, 0)


def test_a_flag_for_r_drop_is_counted_in_the_speed():
    plain, doubled = (MACHINES["two cores"].plan(25_000, 9 * MINUTE, flags) for flags in ([], ["--rdrop-alpha", "3"]))
    assert doubled.speed.updates < 0.6 * plain.speed.updates


def test_a_survey_tells_a_translation_from_a_summary(tmp_path):
    texts = {"en": "Anna reads a long book today", "de": "Anna liest heute ein langes Buch", "short": "ANNA reads"}
    for name, line in texts.items():
        (tmp_path / name).write_text(f"{line}\n")
    shares = [Survey.of([tmp_path / "en", tmp_path / other]).shared_words for other in ("de", "short")]
    assert shares == [0.2, 1]


def test_a_short_run_takes_longer_steps_sooner():
    short, medium, long = (MACHINES["two cores"].plan(25_000, time * MINUTE).schedule for time in (0.1, 10, 600))
    assert (short.lr, long.lr) == (0.014, 0.005) and short.lr > medium.lr > long.lr and short.warmup_updates < 20


def test_a_batch_is_cut_in_parts_where_that_is_faster_and_the_seed_need_not_fix_the_weights():
    gains, loses = MACHINES["two cores"], replace(MACHINES["two cores"], gain_of_parts=0.8)
    plans = gains.plan(29_000, 600), loses.plan(29_000, 600), gains.plan(29_000, None)
    plans += gains.plan(29_000, 600, ["--arch", "lstm"]), gains.plan(29_000, 600, batch_parts=1)
    assert [plan.schedule.batch_parts for plan in plans] == [2, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("pairs", "seconds", "machine", "flags", "given", "is_tried", "is_used"),
    [
        (10**6, 2 * HOUR, {}, [], {}, True, True),
        (10**6, None, {}, [], {}, True, True),
        (10**6, 2 * HOUR, {"gain_of_compiling": 1.22}, [], {}, True, False),
        (10**6, 2 * HOUR, {"gain_of_compiling": 1, "pace_after_compiling": 1.8}, [], {}, True, False),
        (10**6, 2 * HOUR, {"pace_after_compiling": 0.55}, [], {}, True, True),
        (10**6, 2 * HOUR, {"gain_of_compiling": 1e-9}, [], {}, True, False),
        (10**6, 2 * HOUR, {"compile_seconds": HOUR / 2}, [], {}, True, False),
        (10**6, 10 * MINUTE, {}, [], {}, False, False),
        (10**6, 2 * HOUR, {}, ["--max-update", "100"], {}, False, False),
        (1000, 2 * HOUR, {}, [], {}, False, False),
        (10**6, 2 * HOUR, {}, [], {"compile": False}, False, False),
        (10**6, MINUTE, {}, [], {"compile": True}, False, True),
    ],
)
def test_compiling_is_tried_and_used_only_where_it_can_repay(pairs, seconds, machine, flags, given, is_tried, is_used):
    machine = replace(MACHINES["two cores"], **{"gain_of_compiling": 1.5} | machine)
    plan = machine.plan(pairs, seconds, flags, **given)
    assert (machine.compiled, plan.schedule.compile) == (is_tried, is_used)
    assert not is_used or plan.schedule.batch_parts == 1


def test_after_a_trial_of_compiling_the_newer_timing_holds():
    steady, slowed = (replace(MACHINES["two cores"], pace_after_compiling=pace) for pace in (1, 0.5))
    before, after = (machine.plan(10**6, 2 * HOUR) for machine in (steady, slowed))
    assert not after.schedule.compile and after.speed.update_seconds > 1.5 * before.speed.update_seconds


@pytest.mark.parametrize("seconds", [30 * MINUTE, None])
@pytest.mark.parametrize("limit", ["--max-update 50", "--max-epoch 4"])
def test_the_users_limits_shape_the_plan_and_its_summary(limit, seconds):
    machine, flags, said = MACHINES["two cores"], f"--max-tokens 4000 --update-freq 4 {limit}".split(), []
    flags += ["--optimizer", "adam"]
    plan = machine.plan(10_000, seconds, flags)
    assert (plan.speed.updates, plan.schedule.warmup_updates, plan.schedule.validate_every) == (50, 6, 20)
    assert (plan.schedule.lr, plan.schedule.dropout, plan.schedule.rdrop_alpha) == (0.014, 0.1, 0)
    assert plan.speed.update_seconds == 4 * machine.seconds(plan.shape.weights, 4000, plan.schedule.batch_parts)
    settings, plan.schedule.compile = Settings(minutes=seconds and 30, flags=flags), True
    progress = SimpleNamespace(say=said.append)
    report.show_plan(SimpleNamespace(settings=settings, device=machine.device, start=None, progress=progress), plan)
    assert "training: adam at" in said[0]
    assert "(16,000 in an update)" in said[0] and "before compiling" in said[1] and "about 50 updates" in said[1]


def test_a_short_training_still_validates_three_times():
    plan = MACHINES["two cores"].plan(25_000, MINUTE)
    plan = planning.within_seconds(plan, 62 * plan.speed.update_seconds, {})
    assert (plan.speed.updates, plan.schedule.validate_every) == (50, 20)


@pytest.mark.parametrize(
    ("paces", "expected"), [([4, 2, 1], 4), ([1, 1.4, 1], 4), ([1, 9, 5, 18, 9, 5], 4), ([0.1, 2, 1] * 2, 2)]
)
def test_fewer_threads_are_taken_only_if_they_are_clearly_faster_twice(paces, expected):
    left = iter(paces)
    assert threads.choose_threads(4, lambda *_: next(left)) == expected


def test_busy_cores_limit_this_process_and_the_training_but_not_the_users_own_number(monkeypatch):
    device, before = Device(is_gpu=False, threads=2), torch.get_num_threads()
    monkeypatch.setattr(threads, "_pace", lambda _, count, __: 1 / count)
    for name in threads.OWN_NUMBERS:
        monkeypatch.delenv(name, raising=False)
    with threads.with_usable_threads(device) as usable:
        assert (torch.get_num_threads(), usable.environment()["OMP_NUM_THREADS"]) == (1, "1")
    assert torch.get_num_threads() == before
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with threads.with_usable_threads(device) as usable:
        assert usable == device


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arch gru_base", "invalid choice: 'gru_base'"),
        ("--arch gru_encdec_tiny", "--compile works with GTrans"),
        ("", "--compile needs a C"),
    ],
)
def test_the_plan_refuses_what_the_training_would(flags, message, monkeypatch):
    monkeypatch.setattr("gtrans_plugin.hooks.compiling.try_compiler", lambda _: 1 / 0)
    settings = Settings([], "de", "en", flags=flags.split(), plan={"compile": True})
    with pytest.raises(InputError, match=message):
        speed.measure_plan(settings, Survey(300, 3000, frozenset("a"), 9), Device(is_gpu=False), MINUTE)


def test_ctrl_c_says_how_to_go_on(monkeypatch, capsys, tmp_path):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    monkeypatch.setattr("gtrans_plugin.training.steps.train", interrupted)
    with pytest.raises(SystemExit, match="130"):
        main(["train", "--output", str(tmp_path / "run")])
    assert "the same command goes on" in capsys.readouterr().err


def test_smaller_batches_keep_the_tokens_of_an_update_down_to_the_longest_pair():
    schedule, own = Schedule(max_tokens=2048), ["--max-tokens", "8192", "--update-freq", "3,1", "--batch-size", "64"]
    assert (
        " ".join(memory.split_batch_flags(schedule, [], 2))
        == "--max-tokens 1024 --update-freq 2 --max-tokens-valid 2048"
    )
    assert " ".join(memory.split_batch_flags(schedule, own, 4)).startswith(
        "--max-tokens 2048 --batch-size 16 --update-freq 12,4"
    )
    assert [memory.can_halve(schedule, [], splits) for splits in (1, 2, 4)] == [True, True, False]


@pytest.fixture
def timed_model(tmp_path):
    shape, settings, device = Shape(2, 16, 16, 2, 50), Settings([], "de", "en"), Device(is_gpu=False)
    speed._write_dictionaries(tmp_path, settings.languages, shape, None)
    return speed.TimedModel(speed._flags(tmp_path, settings, shape, None, device, ["--dropout", "0"]), 8, device)


def test_the_timer_trains_real_batches_and_knows_what_is_too_large(timed_model, monkeypatch):
    seen, criterion = [], timed_model.trainer.criterion

    def short_of_memory(_, inputs):
        seen.append(inputs[1]["ntokens"])
        if seen[-1] > 600:
            raise torch.OutOfMemoryError("CUDA out of memory")

    criterion.register_forward_pre_hook(short_of_memory)
    monkeypatch.setattr(timed_model, "_time", lambda work: (work(), 0.25)[1])
    assert (timed_model.update_seconds(1024, 1), timed_model.update_seconds(512, 1)) == (math.inf, 0.25)
    assert set(seen) == {256, 512, 1024}
    timed_model.token_seconds[1], seen[:] = 1, []
    assert timed_model.update_seconds(2048, 1) == 2048 and not seen  # too slow to be run


def test_a_batch_in_parts_has_the_whole_one_s_gradient(timed_model, monkeypatch):
    trainer, batch, seen = timed_model.trainer, timed_model._batch(7, 9), set()
    for row, length in enumerate((3, 9, 5, 8)):
        batch["target"][row, length:] = batch["net_input"]["prev_output_tokens"][row, length:] = 1
    batch["ntokens"] = int((batch["target"] != 1).sum())
    trainer.criterion.register_forward_pre_hook(lambda *_: seen.add(threading.current_thread()))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)

    def step(parts):
        monkeypatch.setenv(BATCH_PARTS, parts)
        trainer.zero_grad()
        result = trainer.task.train_step(batch, trainer.model, trainer.criterion, trainer.optimizer, update_num=1)
        return result, [weight.grad.clone() for weight in trainer.model.parameters()]

    whole = step("1")
    assert seen == {threading.current_thread()}
    seen.clear()
    torch.testing.assert_close(step("2"), whole, atol=1e-4, rtol=1e-4)
    assert threading.current_thread() not in seen
    with pytest.raises(InputError, match="must be a whole number"):
        step("two")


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
    size = with_vocabulary(TINY, Survey.of([tmp_path / "text"])).vocab_size
    assert learn_subwords(iter(lines), size, 1.0, 1, placeholders=True)


def test_compressed_text_has_as_many_tokens_as_plain_text(tmp_path):
    text = b"A dog runs.\n" * 1000
    (tmp_path / "text").write_bytes(text)
    (tmp_path / "text.gz").write_bytes(gzip.compress(text))
    assert [Survey.of([tmp_path / name]).tokens for name in ("text", "text.gz")] == [4000, 4000]


def planned_flags(given, seconds=MINUTE):
    schedule = MACHINES["two cores"].plan(50_000, seconds).schedule
    model, shared = recipe.new_model(TINY), {"share_all_embeddings": True}
    flags = recipe.planned_flags(model, "muon", schedule, seconds, shared, given.split())
    return " ".join(flag.replace(" ", "") for flag in [*flags, *given.split()])


def test_the_plan_counts_the_weights_of_the_model_that_it_builds():
    model = build(planned_flags("--source-fusion none"))
    assert model.config.unknown_to("xlmr") == ["--rotary-positions", "--swiglu", "--qk-norm"]
    counted = replace(TINY, vocab_size=20).weights
    assert sum(map(torch.numel, model.parameters())) == pytest.approx(counted, rel=0.02)


def test_the_users_flags_win_and_take_their_dependants_away():
    args = parse(planned_flags("--lr=0.5 --arch gru_encdec_tiny --optimizer sgd --lr-scheduler fixed --max-epoch 3"))
    assert (args.lr, args.arch, args.optimizer, args.save_interval) == ([0.5], "gru_encdec_tiny", "sgd", 1)
    assert "--encoder-layers" not in planned_flags("-a gru_encdec_tiny")
    assert args.stop_time_hours == pytest.approx(1 / 60, rel=1e-3) and args.criterion == "fused_probability"
    assert args.max_update == 0 and parse(planned_flags("")).max_update > 0


def test_a_task_of_the_users_gets_the_methods_that_the_plan_names():
    flags = recipe.planned_flags({}, "muon", Schedule(both_directions=0.5), MINUTE, {}, ["--task", "mine"])
    assert "--both-directions 0.5" in " ".join(flags) and "--task" not in flags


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
        (None, "-- --no-compile", "give --no-compile before --"),
        (None, "-- --lr 1e-3 --minutes=5", "give --minutes before --"),
        (None, "-- --weight-decay -0.1", "--weight-decay must be at least 0, not -0.1"),
        (None, "-- --dropout=-1", "--dropout must be at least 0"),
        (None, "-- --dry-run", "give --dry-run before --"),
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


def test_a_plan_may_give_the_decoder_another_depth():
    shapes = [Shape().with_given(plan) for plan in ({"layers": 3}, {"decoder_layers": 1})]
    assert [(one["encoder_layers"], one["decoder_layers"]) for one in map(recipe.new_model, shapes)] == [(3, 3), (4, 1)]
    assert shapes[1].weights == 128 * 4000 + (4 + 2) * 4 * 128**2 + (4 + 1) * 2 * 128 * 256
