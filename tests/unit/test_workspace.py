"""What `gtrans train` does with each kind of thing that may be in its --output. Nothing is trained here."""

import json
import shutil
from dataclasses import replace
from itertools import product

import pytest

from gtrans_plugin import InputError
from gtrans_plugin.files import inside_run
from gtrans_plugin.text.augmentation import Augmentation
from gtrans_plugin.training.plan import Overheads, Plan, Schedule, Shape, Speed
from gtrans_plugin.training.record import Choice, Chosen, Leaks, Prepared, Record, Scores, Trained, read_record
from gtrans_plugin.training.record import Tested as Results
from gtrans_plugin.training.settings import Settings
from gtrans_plugin.training.workspace import open_workspace, record_to_go_on

WORKING = [
    "text/train.de",
    "text/dropped.tsv",
    "data/dict.en.txt",
    "data/train1.de-en.en.bin",
    "data/seen.npz",
    "test.txt",
]
CHECKPOINTS = ["checkpoints/checkpoint_last.pt", "checkpoints/checkpoint_1_20.pt", "reverse/checkpoint_best.pt"]
MODEL = ["model/model.pt"]
USERS = ["notes.txt", "text/train.fr", "data/mine.de-en.de.bin", "checkpoints/average.pt", "tensorboard/plot.png"]
STATES = {
    "prepared": ([], {}),
    "training": (CHECKPOINTS, {}),
    "failed": (CHECKPOINTS, {"failure": "it diverged"}),
    "failed over an earlier model": (CHECKPOINTS + MODEL, {"failure": "it diverged", "may_replace_model": True}),
    "training over an earlier model": (CHECKPOINTS + MODEL, {"may_replace_model": True}),
    "training beside a stranger's model": (CHECKPOINTS + MODEL, {}),
    "trained without checkpoints": ([], {"trained": Trained(1)}),
    "finished": (CHECKPOINTS + MODEL, {"tested": Results(None, [])}),
    "finished without checkpoints": (MODEL, {"tested": Results(None, [])}),
}


@pytest.fixture
def settings(tmp_path):
    for name in ("a.tsv", "b.tsv"):
        (tmp_path / name).write_text(f"Hund\t{name}\n")
    return Settings([str(tmp_path / "a.tsv")], "de", "en")


def claim(folder, settings, config=None, overwrite=False):
    with open_workspace(folder, settings, config, overwrite) as record:
        return record


def make_run(folder, settings, state):
    names, steps = STATES[state]
    begun = replace(claim(folder, settings), split=["pairs"], leaks=Leaks([], True), plan=Plan(Shape(), Schedule()))
    with inside_run(folder):
        replace(begun, **steps).write(folder)
    for name in (*WORKING, *names, *USERS):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("change", ["minutes", "corpus", "plan"])
@pytest.mark.parametrize(
    ("state", "outcomes"),  # of the same command, another, the same with --overwrite, and another with it
    [
        ("prepared", "kept new kept new"),
        ("training", "kept refused kept new"),
        ("failed", "kept new new new"),
        ("failed over an earlier model", "kept refused new new"),
        ("training over an earlier model", "kept refused kept new"),
        ("training beside a stranger's model", "refused refused kept new"),
        ("trained without checkpoints", "new new new new"),
        ("finished", "kept refused new new"),
        ("finished without checkpoints", "kept refused new new"),
    ],
)
def test_only_overwrite_gives_up_a_model_or_checkpoints_of_value(state, outcomes, change, settings, tmp_path):
    changes = {
        "minutes": {"minutes": 5},
        "corpus": {"corpora": [str(tmp_path / "b.tsv")]},
        "plan": {"plan": {"width": 64}},
    }
    commands = [
        (one, overwrite) for overwrite in (False, True) for one in (settings, replace(settings, **changes[change]))
    ]
    for number, ((asked, overwrite), outcome) in enumerate(zip(commands, outcomes.split(), strict=True)):
        make_run(folder := tmp_path / str(number), settings, state)
        before = contents(folder)
        if outcome == "refused":
            for attempt in (record_to_go_on, claim):
                with pytest.raises(InputError, match="--overwrite"):
                    attempt(folder, asked, None, overwrite)
        else:
            assert (record_to_go_on(folder, asked, None, overwrite).split is None) == (outcome == "new")
            assert contents(folder) == before  # that was a dry run
            assert (claim(folder, asked, overwrite=overwrite).split is None) == (outcome == "new")
        if outcome == "new":
            assert contents(folder).keys() == {"run.json", *USERS, *(before.keys() & MODEL)}
            assert claim(folder, asked).split is None  # after a kill, it goes on without --overwrite
        else:
            assert contents(folder) == before


def test_a_key_that_a_flag_overrules_does_not_stop_the_same_command(settings, tmp_path):
    asked = replace(settings, plan={"dropout": 0.4}, flags=["--dropout", str(Schedule.dropout)])
    make_run(tmp_path / "run", asked, "training")
    assert claim(tmp_path / "run", asked).plan.schedule.dropout == Schedule.dropout


@pytest.mark.parametrize("given", [{"monolingual": "text/train.de"}, {"from_model": "model"}])
def test_overwrite_deletes_no_input(given, settings, tmp_path):
    make_run(tmp_path / "run", settings, "finished")
    before = contents(tmp_path / "run")
    asked = replace(settings, **{name: str(tmp_path / "run" / path) for name, path in given.items()})
    for attempt, overwrite in product((record_to_go_on, claim), (False, True)):
        with pytest.raises(InputError, match="is an input"):
            attempt(tmp_path / "run", asked, None, overwrite)
    assert contents(tmp_path / "run") == before


def test_a_folder_keeps_its_users_files_and_takes_one_run_at_a_time(settings, tmp_path):
    (own := tmp_path / "config.yaml").write_text("minutes: 1")
    with pytest.raises(InputError, match=r"already holds config\.yaml"):
        claim(tmp_path, settings, overwrite=True)
    with open_workspace(tmp_path, settings, own, False), pytest.raises(InputError, match="another gtrans train"):
        claim(tmp_path, settings, own)


@pytest.mark.parametrize("inside", ["run/model", "run/model/more", "run/data", "model"])
def test_a_run_does_not_start_inside_another_or_in_a_model(inside, settings, released, tmp_path):
    make_run(tmp_path / "run", settings, "finished")
    shutil.copytree(released / "folder", tmp_path / "model")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="--output"):
        claim(tmp_path / inside, settings, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_record_is_read_as_it_was_written(settings, tmp_path):
    scores = Scores(30.5, 50.25, {"BLEU": "nrefs:1"})
    record = Record(
        claim(tmp_path, settings).request,
        plan=Plan(None, Schedule(lr=1e-5, compile=True), Speed(0.25, Overheads(3, 0.1, 0.2, 1e-4))),
        prepared=Prepared(9, 90, 20, 30, "train1"),
        chosen=Chosen(Choice("checkpoint_best.pt", True, 0.6), 31, 40, {"a": 31}),
        tested=Results(scores, [["Hund", "dog", "Ω"]]),
    )
    with inside_run(tmp_path):
        record.write(tmp_path)
    assert read_record(tmp_path) == record


def test_a_record_of_version_2_keeps_its_plan_and_gains_no_new_setting(settings, tmp_path):
    shape = {"layers": 6, "width": 256, "ffn_width": 1024, "heads": 4, "vocab_size": 8000}
    schedule = {"lr": 0.007, "warmup_updates": 200, "max_tokens": 4096, "dropout": 0.2, "rdrop_alpha": 0.0}
    schedule |= {"ema_decay": 0.97, "validate_every": 250, "valid_pairs": 900}
    old = {"version": 2, "request": vars(claim(tmp_path, settings).request), "training_seconds": 550.5}
    (tmp_path / "run.json").write_text(json.dumps(old | {"plan": {"shape": shape, "schedule": schedule}}))
    record, added = read_record(tmp_path), {"patience": 5, "max_updates": 0, "batch_parts": 1, "compile": False}
    added |= {"decoder_layers": 0, "ssru_decoder": False, "source_fusion": "none", "plain_layers": False}
    added |= {"simcut_alpha": 0, "counted_embeddings": False, "weight_decay": 0.1}
    assert record.plan.values() == shape | schedule | added | dict.fromkeys(vars(Augmentation()), 0)
    assert (record.plan.speed, record.batch_splits, record.training_seconds) == (None, 1, 550.5)


@pytest.mark.parametrize("state", ["interrupted", "finished"])
def test_a_released_record_keeps_every_result(state, released, tmp_path):
    old = json.loads(shutil.copy(released / f"{state}-run.json", tmp_path / "run.json").read_text())
    record, steps = read_record(tmp_path), old["steps"]
    assert (record.request.minutes, record.request.flags) == (600, ["--max-update", "300"])
    assert (record.request.corpora, record.request.test) == (old["corpus"]["corpus"], old["corpus"]["--test"])
    assert (record.split, record.config) == (steps["split"][:-1], old["config"])
    assert record.plan.values().items() >= steps["plan"].items() and record.plan.speed is None
    assert (record.seconds, record.training_seconds) == (old["seconds"], steps["training seconds"])
    assert (record.prepared.test_tokens, record.leaks) == (steps["prepare"]["tokens"]["test"], None)
    assert (record.tested is None) == (state == "interrupted")
    if record.tested:
        assert (record.tested.scores.chrf, record.chosen.bleu) == (steps["test"]["chrF"], steps["choice"]["BLEU"])
        assert record.chosen.best == Choice(**steps["choice"]["best"])


@pytest.mark.parametrize(("flags", "decay"), [([], 0.1), (["--optimizer", "adam"], 0)])
def test_a_released_run_keeps_the_weight_decay_that_it_had(flags, decay, released, tmp_path):
    old = json.loads((released / "interrupted-run.json").read_text())
    old["options"]["flags for fairseq-train"] += flags
    (tmp_path / "run.json").write_text(json.dumps(old))
    assert read_record(tmp_path).plan.schedule.weight_decay == decay


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "not the record"),
        ('{"version": 1}', "not the record"),
        ("{", "not the record"),
        ('{"version": 4}', "upgrade"),
    ],
)
def test_another_programs_run_json_is_left_alone(text, message, settings, tmp_path):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match=message):
        claim(tmp_path, settings, overwrite=True)
    assert (tmp_path / "run.json").read_text() == text
