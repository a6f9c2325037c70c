"""The rule that tells a failed training from a weak one, and the cause that it gives."""

import json
import math
import random
import shutil
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.launch import CrashError, Training
from gtrans_plugin.training.layout import Layout
from gtrans_plugin.training.record import Choice, Chosen, Leaks, Retained, Scores
from gtrans_plugin.training.report import show_results, show_start
from gtrans_plugin.training.settings import Settings
from gtrans_plugin.training.verdict import (
    LEAST_MATCHED,
    FailureError,
    explain_crash,
    judge,
    judge_with_test,
    matched_share,
    require_enough_to_judge,
    require_real_gain,
    stop_if_diverged,
)

SCORES, BEST = Scores(20, 40, {}), Choice("checkpoint_last.pt", ema=True)


@pytest.fixture
def pairs(text):
    return [list(read_lines(text / f"train.{language}"))[:100] for language in ("de", "en")]


def test_a_model_that_ignores_its_source_is_at_chance_and_a_weak_one_is_not(pairs):
    sources, references = pairs
    draw = random.Random(1)
    words = " ".join(references).split()
    numbers = [f" Nr{draw.getrandbits(60)}" for _ in sources]
    numbered = [[line + number for line, number in zip(side, numbers, strict=True)] for side in pairs]
    useless = {
        "nothing": (sources, [""] * 100, references),
        "one fluent sentence": (sources, ["The dog sees the cat."] * 100, references),
        "its source": (sources, sources, references),
        "other sentences": (sources, references[1:] + references[:1], references),
        "the right length": (
            sources,
            [" ".join(draw.choices(words, k=len(one.split()))) for one in references],
            references,
        ),
        "names and numbers": (numbered[0], [f"A dog{number}" for number in numbers], numbered[1]),
    }
    for name, arguments in useless.items():
        assert matched_share(*arguments) == pytest.approx(0.5, abs=0.08), name
    third_right = [" ".join(word if draw.random() < 1 / 3 else "the" for word in one.split()) for one in references]
    assert (
        LEAST_MATCHED < matched_share(sources, third_right, references) < matched_share(sources, references, references)
    )


def test_a_model_that_mostly_copies_is_judged_by_what_it_changes(pairs):
    references = pairs[1]
    misspelt = [line.replace("ee", "ie").replace("oo", "uu") for line in references]
    assert matched_share(misspelt, references, references) > LEAST_MATCHED


@pytest.fixture
def make_run(pairs, released, tmp_path):
    def make(losses, updates=200, epoch=1, train=5000, valid=100, before=None, valid_loss=None):
        layout = Layout(tmp_path, ("de", "en"))
        shutil.copytree(released / "data", layout.data)
        layout.text.mkdir()
        layout.checkpoints.mkdir()
        for split, count in (("train", train), ("valid", valid), ("valid-sample", valid), ("test", 30)):
            for path, side in zip(layout.files(split), pairs, strict=True):
                path.write_text("".join(f"{side[line % 100]}\n" for line in range(count)), "utf-8")
        step = updates // len(losses)
        log = [
            ("train_inner", {"loss": loss, "lr": 0.4, "num_updates": step * at}) for at, loss in enumerate(losses, 1)
        ]
        log.append(("valid", {"epoch": epoch, "valid_loss": valid_loss or losses[-1], "valid_num_updates": updates}))
        lines = (f"now | INFO | {tag} | {json.dumps({key: str(one) for key, one in row.items()})}" for tag, row in log)
        (layout.checkpoints / "train.log").write_text("\n".join(lines))
        record, settings = SimpleNamespace(valid_before=before, leaks=None), Settings(["corpus"], "de", "en", 5)
        return SimpleNamespace(layout=layout, record=record, settings=settings, is_compared=bool(before), start=before)

    return make


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ({"losses": [9, 400, 8]}, r"diverged.*400 bits.*--lr 0\.002"),
        ({"losses": [9, 1], "train": 300, "epoch": 50}, "too little data.* 300 are left"),
        ({"losses": [40, 30, 8], "updates": 30}, "too little time.* 30 updates"),
        ({"losses": [9, 8], "updates": 2, "train": 300}, "too little time.* 2 updates.* too little data"),
        ({"losses": [9, 5], "updates": 5000}, "gtrans check"),
    ],
)
def test_a_model_that_learned_nothing_gets_its_likely_cause(history, cause, make_run, pairs):
    run = make_run(**history)
    judge(run, pairs[1], SCORES)  # whatever the log says, a model that translates is delivered
    with pytest.raises(FailureError, match=cause):
        judge(run, ["The dog."] * 100, SCORES)


def test_a_fine_tuning_must_not_end_below_its_start(make_run, pairs):
    run = make_run([3, 2], before=SCORES, valid=4)
    require_enough_to_judge(run)
    judge(run, pairs[1][:4], SCORES)
    for worse in (Scores(19.99, 45, {}), Scores(20, 39, {})):
        with pytest.raises(FailureError, match=f"from 20.00 to {worse.bleu:.2f}.*lower learning rate"):
            judge(run, pairs[1][:4], worse)


def test_a_fine_tuning_must_gain_beyond_chance_on_all_its_held_out_pairs(make_run, pairs):
    run, right = make_run([3, 2], before=SCORES, valid=30), pairs[1][:30]
    half = [" ".join(word if at % 3 else "so" for at, word in enumerate(line.split())) for line in right]
    require_real_gain(run, [half, half], [right, right], BEST)
    with pytest.raises(FailureError, match=r"no real gain. On 60 .* may be chance \(p = 0\.\d\d\)") as unsure:
        require_real_gain(run, [half, half], [right[:1] + half[1:], half], BEST)
    assert "give more pairs as --valid" in str(unsure.value) and "learning rate" not in str(unsure.value)
    assert f"export {run.layout.data} --path {run.layout.checkpoints}/checkpoint_last.pt --ema " in str(unsure.value)
    with pytest.raises(
        FailureError, match=r"no real gain.*lower learning rate"
    ):  # it wins on the validation pairs alone
        require_real_gain(run, [half, right], [right[:9] + half[9:], half], BEST)
    for path in run.layout.files("valid") + run.layout.files("test"):
        path.write_text("One.\n" * 4)
    with pytest.raises(FailureError, match="8 held-out pairs are too few"):
        require_enough_to_judge(run)


def test_a_new_direction_is_judged_on_all_its_held_out_pairs_and_shows_no_score_before(make_run, pairs):
    run, right = make_run([3, 2], valid=6), [pairs[1][:6], pairs[1][6:12]]
    run.start = "a model of another direction"
    for path, side in zip(run.layout.files("test"), pairs, strict=True):
        path.write_text("".join(f"{line}\n" for line in side[6:12]), "utf-8")
    require_enough_to_judge(run)
    judge_with_test(run, right)
    with pytest.raises(FailureError, match="chance gives 50%"):
        judge_with_test(run, [["The dog."] * 6] * 2)
    untaught = [pairs[0][:6], pairs[0][6:12]]
    require_real_gain(run, untaught, right, BEST)
    with pytest.raises(FailureError, match=r"never learned de to en: .* raise --minutes") as refusal:
        require_real_gain(run, untaught, untaught, BEST)
    assert "BLEU" not in str(refusal.value)


@pytest.mark.parametrize(
    ("count", "may_be_seen", "line"),
    [
        (8, True, "the old domain has no score, since only 8 pairs"),
        (80, False, "old domain BLEU 20.00, chrF 40.00, on 80 pairs of --retain"),
        (80, True, "old domain BLEU 20.00, chrF 40.00, on 80 pairs of --retain; the starting model may have been"),
    ],
)
def test_the_old_domains_score_has_its_count_and_its_doubt(count, may_be_seen, line):
    said, retained = [], Retained(90, 0.25, count, 900, may_be_seen)
    record = SimpleNamespace(test_before=None, old_domain_before=SCORES, retained=retained)
    show_start(SimpleNamespace(record=record, progress=SimpleNamespace(say=said.append)))
    assert said[0].startswith(f"before: {line}") and ("too high" in said[0]) == (may_be_seen and count == 80)


def test_a_short_training_is_told_to_raise_the_limit_that_it_has(make_run):
    run = make_run([40, 30, 8], updates=60)
    run.settings = Settings(["corpus"], "de", "en", flags=["--max-update", "60"])
    with pytest.raises(FailureError, match="60 updates; raise --max-update, or"):
        judge(run, ["The dog."] * 100, SCORES)


@pytest.mark.parametrize(
    ("history", "is_stopped"),
    [
        ({"losses": [9, 400]}, True),
        ({"losses": [9, 8], "updates": 10, "valid_loss": math.nan}, True),
        ({"losses": [60, 40], "updates": 10}, False),
        ({"losses": [9, 0.1], "valid_loss": 25}, False),  # it overfits, and its best checkpoint may be good
        ({"losses": [9, 400, 6]}, False),
    ],
)
def test_a_training_is_stopped_only_when_it_is_lost(history, is_stopped, make_run):
    run = make_run(**history)
    training = Training(run.layout.data, run.layout.checkpoints, [])
    with pytest.raises(FailureError, match="diverged") if is_stopped else nullcontext():
        stop_if_diverged(run, training, training.records("valid")[-1])


def test_only_a_crash_over_infinite_gradients_is_a_failure(make_run):
    run = make_run([9, 8])
    training = Training(run.layout.data, run.layout.checkpoints, [])
    explain_crash(run, training, CrashError("fairseq-train failed: out of memory (see diverged/train.log)"))
    with pytest.raises(FailureError, match="diverged"):
        explain_crash(run, training, CrashError("fairseq-train failed: gradients are Nan/Inf (see train.log)"))


def test_a_test_score_that_fell_is_said_plainly():
    said = []
    chosen = Chosen(Choice("checkpoint_last.pt", ema=False), 10, 36, {})
    signatures = {"BLEU": "", "chrF": ""}
    for chrf in (39, 41):
        tested = SimpleNamespace(scores=Scores(21, chrf, signatures), samples=[])
        record = SimpleNamespace(chosen=chosen, tested=tested, leaks=Leaks([], is_certain=True), test_before=SCORES)
        record.teacher = None
        progress, layout = SimpleNamespace(say=said.append), SimpleNamespace(model="model")
        show_results(SimpleNamespace(record=record, progress=progress, layout=layout, is_compared=False))
        assert ("a test score fell, though the 36 validation pairs" in said[-2]) == (chrf < SCORES.chrf)
