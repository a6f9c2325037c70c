"""`gtrans train` from end to end, on the demo grammar with a very small model."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import fields, replace
from types import SimpleNamespace

import pytest
import sacrebleu
import torch
import yaml
from fairseq.data.indexed_dataset import MMapIndexedDataset
from support.commands import forking_environment, refused, run

from gtrans_plugin import InputError, Translator
from gtrans_plugin.corpus.seen import Seen
from gtrans_plugin.device import Device
from gtrans_plugin.files import inside_run
from gtrans_plugin.loading.defaults import stored_defaults
from gtrans_plugin.models.inheritance import inherited_settings
from gtrans_plugin.store.checkpoint import read_checkpoint
from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.config import read_settings
from gtrans_plugin.training.finetuning import StartingModel
from gtrans_plugin.training.launch import Training
from gtrans_plugin.training.layout import Layout
from gtrans_plugin.training.leaks import seen_by, with_likely_training_text
from gtrans_plugin.training.plan import Plan, Schedule, Shape
from gtrans_plugin.training.progress import Clock, Progress, draw_curves
from gtrans_plugin.training.record import Record, Request, read_record
from gtrans_plugin.training.run import Run
from gtrans_plugin.training.settings import Settings
from gtrans_plugin.training.steps import dry_run, train
from gtrans_plugin.training.trainer import Job

pytestmark = pytest.mark.slow

SCHEDULE = {"lr": 0.01, "warmup_updates": 20, "max_tokens": 600, "dropout": 0, "rdrop_alpha": 0, "validate_every": 100}
PLAN = {"layers": 1, "width": 32, "ffn_width": 64, "heads": 2, "vocab_size": 450, "valid_pairs": 30, **SCHEDULE}
# The updates end these runs, and not the clock, so a slow machine trains the same model.
LIMITS = "--minutes 600 -- --cpu --max-update"
UPDATES = 300


def lines(path):
    return list(read_lines(path))


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{row}\n" for row in rows), "utf-8")
    return path


def write_pairs(path, sources, targets):
    return write(path, map("\t".join, zip(sources, targets, strict=True)))


def config(folder, plan):
    return ["--config", write(folder / "plan.yaml", [yaml.safe_dump({"plan": plan})])]


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def bleu_of(translations, references):
    return sacrebleu.corpus_bleu(translations, [references]).score


def log_of(save_dir, tag):
    return Training(save_dir, save_dir, []).records(tag)


def arguments(folder):
    return [
        folder / "it's $HOME.tsv",
        "-s",
        "de",
        "-t",
        "en",
        "--output",
        folder / "run",
        "--config",
        folder / "plan.yaml",
    ]


def kill_after_a_checkpoint(folder):
    """Kills `gtrans train` alone, with no chance to tidy up."""
    command = [sys.executable, "-c", "from gtrans_plugin.cli import main; main()", "train", *arguments(folder)]
    with (
        (folder / "printed at first").open("wb") as printed,
        subprocess.Popen([*command, *LIMITS.split(), str(UPDATES)], stdout=printed) as process,
    ):
        while not (folder / "run/checkpoints/checkpoint_last.pt").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()


@pytest.fixture(scope="module")
def trained(once, text):
    """A run that was killed, and then finished by the same command."""

    def build(folder):
        write_pairs(arguments(folder)[0], lines(text / "train.de"), lines(text / "train.en"))
        config(folder, PLAN)
        kill_after_a_checkpoint(folder)
        (folder / "printed").write_text(run("gtrans train", arguments(folder), LIMITS, str(UPDATES)).out, "utf-8")

    return once("gtrans-train-run", build)


def test_the_model_folder_has_the_printed_score(trained):
    sources, references = (lines(trained / f"run/text/test.{language}") for language in ("de", "en"))
    translations = Translator(trained / "run/model", cpu=True).translate(sources)
    bleu = bleu_of(translations, references)
    assert bleu > 50 and f"test BLEU {bleu:.2f}" in (trained / "printed").read_text("utf-8")
    assert lines(trained / "run/test.txt") == translations
    chosen = read_record(trained / "run").chosen
    sources, references = (lines(trained / f"run/text/valid-sample.{language}") for language in ("de", "en"))
    assert chosen.bleu == round(bleu_of(Translator(trained / "run/model", cpu=True).translate(sources), references), 2)
    assert chosen.bleu == max(chosen.tried.values()) and len(chosen.tried) > 2 and chosen.pairs == 30
    assert json.loads((trained / "run/model/gtrans.json").read_text())["decoding"]["lenpen"] == chosen.best.lenpen
    assert load_codec(trained / "run/model", "de").has_placeholders


def test_a_killed_run_goes_on_and_its_rate_ends_at_zero(trained):
    log = (trained / "run/checkpoints/train.log").read_text("utf-8")
    (update,) = re.findall(r"Loaded checkpoint .* @ (\d+) updates", log)
    assert f"going on from the checkpoint of update {update}\n" in (trained / "printed").read_text("utf-8")
    assert "going on" not in (trained / "printed at first").read_text("utf-8")
    rates = [step["lr"] for step in log_of(trained / "run/checkpoints", "train_inner")]
    assert len(rates) == UPDATES / 2 and max(rates) == pytest.approx(0.01, rel=0.01) and rates[-1] == 0
    assert rates[10:] == sorted(rates[10:], reverse=True)


def test_the_first_pair_is_shown_before_the_plan(trained, text):
    shown = (trained / "printed at first").read_text("utf-8").partition("model: ")[0]
    assert all(lines(text / f"train.{language}")[0][:30] in shown for language in ("de", "en"))


def test_the_curves_show_every_logged_value(trained, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        pytest.importorskip("matplotlib.figure").Figure,
        "savefig",
        lambda own, path, **_: (drawn.append(own), path.touch()),
    )
    draw_curves(Training(trained, trained / "run/checkpoints", []), tmp_path / "curves.png")
    steps, validations = (log_of(trained / "run/checkpoints", tag) for tag in ("train_inner", "valid"))
    expected = [
        [one[key] for one in records]
        for records, key in ((steps, "loss"), (validations, "loss"), (validations, "bleu"))
    ]
    assert [list(line.get_ydata()) for axes in drawn[0].axes for line in axes.lines] == expected
    assert (trained / "run/curves.png").read_bytes().startswith(b"\x89PNG")


def test_tensorboard_reads_the_validation_scores(trained):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    logged = events.EventAccumulator(str(trained / "run/tensorboard/valid")).Reload().Scalars("bleu")
    last = log_of(trained / "run/checkpoints", "valid")[-1]
    assert (logged[-1].step, logged[-1].value) == (UPDATES, pytest.approx(last["bleu"]))


@pytest.fixture
def copy(trained, tmp_path):
    """The finished run in a folder of the test's own, with the settings that it was started with."""
    return shutil.copytree(trained / "run", tmp_path / "run"), read_settings(trained / "run/config.yaml")


def test_a_run_stays_finished_without_its_checkpoints(trained, copy, capsys):
    folder, settings = copy
    shutil.rmtree(folder / "model")
    train(settings, folder)  # exports it again
    assert Translator(folder / "model").translate(lines(folder / "text/test.de")) == lines(folder / "test.txt")

    shutil.rmtree(folder / "checkpoints")
    before = files(folder)
    again = run("gtrans train --config", folder / "config.yaml", "--output", folder).out
    assert again.splitlines()[-4:-1] == lines(trained / "printed")[-4:-1]
    with pytest.raises(InputError, match="finished run with other --minutes"):
        train(replace(settings, minutes=5), folder)
    assert files(folder) == before


def test_a_diverged_training_fails_again_and_leaves_the_earlier_model(copy):
    folder, _ = copy
    model = files(folder / "model")
    command = ["gtrans train --config", folder / "config.yaml", "--output", folder]
    wild = "-- --lr 10 --weight-decay 0"  # decay at such a rate would wipe the weights, and let the loss fall again
    message = refused(*command, "--overwrite", wild)
    assert "failed: it diverged" in message and "lower learning rate" in message and "earlier model" in message
    assert log_of(folder / "checkpoints", "valid")[-1]["num_updates"] < UPDATES
    before = files(folder)
    assert refused(*command, wild) == message
    assert files(folder) == before and files(folder / "model") == model


def test_fifty_pairs_fail_at_once_and_the_folder_takes_more(text, tmp_path):
    sources, targets = lines(text / "train.de"), lines(text / "train.en")
    for count in (50, 100):
        corpus = write_pairs(tmp_path / "few.tsv", sources[:count], targets[:count])
        with pytest.raises(InputError, match=f"too little data.* {count - 2 * count // 25} are left.*No model"):
            train(Settings([str(corpus)], "de", "en"), tmp_path / "run")
    assert not (tmp_path / "run/model").exists()


def as_released(folder, released, state):
    """Makes a run look as the first release left it, with five training pairs in its test set."""
    old, request = json.loads((released / f"{state}-run.json").read_text()), read_record(folder).request
    old["corpus"] |= {"corpus": request.corpora, "--valid": [], "--test": []}
    old["options"]["flags for fairseq-train"] = request.flags
    (folder / "run.json").write_text(json.dumps(old))
    for record in folder.glob("*/seen.npz"):
        record.unlink()
    for name, language in (("text/test.de", "de"), ("text/test.en", "en"), ("test.txt", "en")):
        write(folder / name, [*lines(folder / f"text/train.{language}")[:5], *lines(folder / name)])


@pytest.mark.parametrize("state", ["interrupted", "finished"])
def test_a_released_run_goes_on_and_scores_no_pair_that_it_trained_on(state, copy, released, capsys):
    folder, settings = copy
    clean = bleu_of(lines(folder / "test.txt"), lines(folder / "text/test.en"))
    as_released(folder, released, state)
    if state == "interrupted":
        shutil.rmtree(folder / "model")
    train(replace(settings, plan=PLAN), folder)
    printed = capsys.readouterr().out
    assert "5 test pairs share a sentence with training" in printed and f"test BLEU {clean:.2f} (" in printed
    seen = seen_by(folder / "model")
    assert seen.is_complete and lines(folder / "text/train.en")[7] in seen
    assert (folder / "model/seen.npz").exists() == (state == "interrupted")


def test_without_a_record_no_pair_is_held_out_of_a_corpus_that_the_model_knows(trained, text, tmp_path):
    sources, targets = lines(text / "train.de")[:300], lines(text / "train.en")[:300]
    old = write_pairs(tmp_path / "old.tsv", sources, targets)
    new = write_pairs(tmp_path / "new.tsv", [f"Nun: {one}" for one in sources], [f"So, {one}" for one in targets])
    context = SimpleNamespace(
        settings=Settings([str(old), str(new)], "de", "en"),
        start=StartingModel(trained / "run/model", ("de", "en")),
        device=SimpleNamespace(is_gpu=False),
        progress=SimpleNamespace(say=print),
    )
    seen = with_likely_training_text(context, Seen(is_complete=False))
    assert sources[0] in seen and f"Nun: {sources[0]}" not in seen and not seen.is_complete


def test_the_printed_command_trains_by_itself_until_its_clock_ends(trained, tmp_path):
    (line,) = (line for line in lines(trained / "printed at first") if "fairseq-train" in line)
    flags = ["--save-dir", tmp_path, "--tensorboard-logdir", tmp_path, "--max-update", "0", "--stop-time-hours", "5e-4"]
    printed = shlex.split(line.partition("fairseq-train")[2])  # environment variables may come before it
    result = run("fairseq-train", printed, flags, "--disable-validation --log-interval 1")
    assert "Stopping training due to cumulative_training_time" in result.out + result.err
    schedule = torch.load(tmp_path / "checkpoint_last.pt")["optimizer_history"][-1]["lr_scheduler_state"]
    last_rate = float(result.logged("train_inner")[-1]["lr"])
    share_left = max(0, 1 - schedule["seconds"] / 1.8)
    assert schedule["seconds"] > 0
    assert schedule["peak_at"] is None or last_rate == pytest.approx(
        0.01 * share_left / (1 - schedule["peak_at"]), rel=1e-3
    )


def test_fine_tuning_tests_on_no_old_pair_and_is_held_against_its_start(trained, text, tmp_path):
    """The new domain ends its sentences with a character that the model lacks. Some of the old corpus is mixed in."""
    start, output = trained / "run/model", tmp_path / "run"
    old = [lines(trained / f"run/text/train.{language}")[:30] for language in ("de", "en")]
    new = [lines(trained / "run/text/test.de"), [f"{line} The end Ω" for line in lines(trained / "run/text/test.en")]]
    corpora = [write_pairs(tmp_path / "old.tsv", *old), write_pairs(tmp_path / "new.tsv", *new)]
    valid = write_pairs(
        tmp_path / "valid.tsv", lines(text / "valid.de"), [f"{line} The end Ω" for line in lines(text / "valid.en")]
    )
    command = ["gtrans train -s de -t en", corpora, "--valid", valid, "--from", start, "--output", output]
    command += [config(tmp_path, SCHEDULE | {"validate_every": 20, "ema_decay": 0.5})]

    message = refused(*command, "-- --cpu --lr 0.2 --warmup-updates 1 --max-update 12")
    assert "fine-tuning lowered the validation BLEU" in message and not (output / "model").exists()
    printed = run(*command, "-- --cpu --patience 1 --warmup-updates 1").out

    record, tested = read_record(output), lines(output / "text/test.de")
    assert len(tested) > 3 and set(tested) <= set(new[0]) and set(old[0]) <= set(lines(output / "text/train.de"))
    assert "added to the vocabulary: Ω" in printed and "the old domain was not measured" in printed
    assert sum(line.endswith(" The end Ω") for line in lines(output / "test.txt")) > len(tested) / 2
    assert record.tested.scores.bleu > 50 and f"from {record.test_before.bleu:.2f} before (" in printed
    assert "early stop" in (output / "checkpoints/train.log").read_text("utf-8")
    seen = Seen.read(output / "model")
    assert seen.is_complete and lines(trained / "run/text/train.de")[-1] in seen and tested[0] not in seen
    before, after = (inherited_settings(read_checkpoint(folder / "model.pt")) for folder in (start, output / "model"))
    assert after == before
    with pytest.raises(InputError, match="translates de to en, not en to de"):
        StartingModel(start, ("en", "de"))


def test_a_dry_run_prints_the_plan_and_leaves_nothing(text, copy, tmp_path, capsys):
    sizes = {name: PLAN[name] for name in ("layers", "width", "ffn_width", "vocab_size")}
    corpus = write_pairs(tmp_path / "pairs.tsv", lines(text / "train.de")[:400], lines(text / "train.en")[:400])
    command = ["gtrans train -s de -t en --minutes 1 --dry-run --no-compile", corpus, config(tmp_path, sizes)]
    printed = run(*command, "--output", tmp_path / "new").out
    plan = yaml.safe_load(printed[printed.index("plan:") : printed.index("nothing was trained")])["plan"]
    assert plan.items() >= (sizes | {"compile": False, "valid_pairs": 16}).items() and "updates a second" in printed
    assert "1 minute in all" in printed and "expect about" in printed and "dropped.tsv" not in printed
    assert not (tmp_path / "new").exists()

    folder, settings = copy
    before = files(folder)
    assert dry_run(settings, folder) == read_record(folder).plan and files(folder) == before


SHORT_OF_MEMORY = """
import torch
from fairseq.tasks import FairseqTask
from fairseq_cli.train import cli_main

stock = FairseqTask.train_step

def train_step(task, sample, *args, update_num, **kwargs):
    if update_num >= 3 and sample["target"].numel() > 1200:
        raise torch.OutOfMemoryError("CUDA out of memory")
    if update_num >= 5 and sample["target"].numel() > 600:
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
    return stock(task, sample, *args, update_num=update_num, **kwargs)

FairseqTask.train_step = train_step
cli_main()
"""


def test_a_training_that_runs_out_of_memory_goes_on_in_smaller_batches(data, tmp_path, monkeypatch, capsys):
    """fairseq would leave out the batches that a GPU has no room for, and end at one that a CPU has none for."""
    command = [str(forking_environment() / "bin/python"), str(write(tmp_path / "short.py", [SHORT_OF_MEMORY]))]
    monkeypatch.setattr(Device, "launcher", lambda *_: command)
    settings = Settings(["corpus"], "de", "en", minutes=600, flags=["--cpu", "--max-update", "8"])
    layout, clock = Layout(tmp_path / "run", settings.languages), Clock(600, time.monotonic())
    shutil.copytree(data, layout.data)
    record = Record(Request(*[None] * len(fields(Request))))
    context = Run(settings, layout, record, Device(is_gpu=False), None, clock, Progress(clock))
    plan = Plan(Shape().with_given(PLAN), Schedule(max_tokens=2400, validate_every=4))
    with inside_run(layout.root):
        Job(context, layout.checkpoints, plan, {}, []).carry_out(1000, "training", None)

    assert capsys.readouterr().out.count("memory ran out") == 2 and read_record(layout.root).batch_splits == 4
    steps = log_of(layout.checkpoints, "train_inner")
    assert [step["num_updates"] for step in steps] == list(range(1, 9)) and all(step["wpb"] > 1200 for step in steps)
    last = read_checkpoint(layout.checkpoints / "checkpoint_last.pt")
    assert [entry["num_updates"] for entry in last["optimizer_history"]] == [4, 8]
    assert 3600 * last["cfg"]["optimization"]["stop_time_hours"] < 1000  # the lost time is not trained on top


def test_a_flag_that_fairseq_refuses_is_named(data, tmp_path):
    with pytest.raises(InputError, match="unrecognized arguments: --no-such-flag"):
        Training(data, tmp_path, ["--arch", "gtrans_tiny", "--no-such-flag"]).run()


def test_monolingual_text_is_back_translated_with_a_tag(text, tmp_path):
    german, english, held_out = lines(text / "train.de"), lines(text / "train.en"), lines(text / "test.en")
    corpus = write_pairs(tmp_path / "real.tsv", german[:1500], english[:1500])
    usable = english[1500:1700]
    leaks = [held_out[0], held_out[1].upper().replace(".", " !"), f"{usable[1]} {held_out[2]}"]
    monolingual = write(tmp_path / "english.txt", [*usable, usable[0], "", *leaks, "A Ω."])
    output, given = tmp_path / "run", ["--valid", text / "valid", "--test", text / "test", "--monolingual", monolingual]
    printed = run("gtrans train -s de -t en", corpus, given, "--output", output, config(tmp_path, PLAN), LIMITS, "160")
    assert "200 translated, 1 repeated, 3 in the validation or test set, 1 with characters" in printed.out
    assert "differ in the direction" not in printed.err

    assert all(line in Seen.read(output / "model") for line in (usable[-1], english[0]))

    prepared = read_record(output).prepared
    codec, split = load_codec(output / "data", "de"), prepared.unused_split
    sources, targets = (
        [ids.tolist() for ids in (dataset[place] for place in range(len(dataset)))]
        for dataset in (MMapIndexedDataset(str(output / f"data/{split}.de-en.{side}")) for side in ("de", "en"))
    )
    assert [codec.decode(ids) for ids in targets] == usable
    assert {ids[0] for ids in sources} == {codec.dictionary.bos()}
    own = stored_defaults(output / "data", output / "reverse/checkpoint_best.pt")[0]
    limits = {"max_len_a": own.max_len_a, "max_len_b": own.max_len_b, "beam": 1}
    reverse = Translator(output / "data", output / "reverse/checkpoint_best.pt", batch_size=256, cpu=True, **limits)
    made_up = [codec.decode(ids[1:]) for ids in sources]
    assert (
        set(" ".join(made_up).split()) & {"der", "die", "das"}
        and made_up == reverse.translate(usable)
        and len(set(made_up)) > 5
    )
    assert f"{split} de-en 200 examples" in (output / "checkpoints/train.log").read_text("utf-8")

    (output / "model/seen.npz").unlink()  # as in a run of the first release
    assert usable[-1] in seen_by(output / "model")
