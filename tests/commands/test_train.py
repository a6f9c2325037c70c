"""`gtrans train` from end to end, on the demo grammar with a very small model."""

import json
import shlex
import subprocess
import sys
import time

import pytest
import sacrebleu
import torch
import yaml
from fairseq.data.indexed_dataset import MMapIndexedDataset
from support.commands import refused, run

from gtrans_plugin import Translator
from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.launch import Training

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


def steps(output):
    return json.loads((output / "run.json").read_text())["steps"]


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
    with subprocess.Popen([*command, *LIMITS.split(), str(UPDATES)]) as process:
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

    return once("gtrans-train", build)


def test_the_model_folder_has_the_printed_score(trained):
    sources, references = (lines(trained / f"run/text/test.{language}") for language in ("de", "en"))
    translations = Translator(trained / "run/model", cpu=True).translate(sources)
    bleu = sacrebleu.corpus_bleu(translations, [references]).score
    assert bleu > 50 and f"test BLEU {bleu:.2f}" in (trained / "printed").read_text("utf-8")
    assert lines(trained / "run/test.txt") == translations
    choice = steps(trained / "run")["choice"]
    assert choice["BLEU"] == max(choice["tried"].values()) and len(choice["tried"]) > 2 and choice["pairs"] == 30
    assert json.loads((trained / "run/model/gtrans.json").read_text())["decoding"]["lenpen"] == choice["best"]["lenpen"]
    assert load_codec(trained / "run/model", "de").has_placeholders


def test_a_killed_run_goes_on_and_its_rate_ends_at_zero(trained):
    log = (trained / "run/checkpoints/train.log").read_text("utf-8")
    assert log.count("Loaded checkpoint") == 1
    rates = [step["lr"] for step in log_of(trained / "run/checkpoints", "train_inner")]
    assert len(rates) == UPDATES / 2 and max(rates) == pytest.approx(0.01, rel=0.01) and rates[-1] == 0
    assert rates[10:] == sorted(rates[10:], reverse=True)


def test_the_curves_are_drawn(trained):
    assert (trained / "run/curves.png").read_bytes().startswith(b"\x89PNG")


def test_tensorboard_reads_the_validation_scores(trained):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    logged = events.EventAccumulator(str(trained / "run/tensorboard/valid")).Reload().Scalars("bleu")
    last = log_of(trained / "run/checkpoints", "valid")[-1]
    assert (logged[-1].step, logged[-1].value) == (UPDATES, pytest.approx(last["bleu"]))


def test_a_finished_run_changes_nothing_and_takes_no_other(trained, text):
    def files():
        return {path: path.stat().st_mtime_ns for path in (trained / "run").rglob("*")}

    before, output = files(), ["--output", trained / "run"]
    again = run("gtrans train --config", trained / "run/config.yaml", output).out
    assert again.splitlines()[-3:] == (trained / "printed").read_text("utf-8").splitlines()[-3:]
    assert "another corpus" in refused("gtrans train -s de -t en", text / "valid", output)
    assert "other --minutes" in refused("gtrans train", arguments(trained), "--minutes 5")
    assert files() == before


def test_the_printed_command_trains_by_itself_until_its_clock_ends(trained, tmp_path):
    (line,) = (line for line in lines(trained / "printed") if "fairseq-train" in line)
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


def test_fine_tuning_keeps_the_model_and_stops_with_validation(trained, text, tmp_path):
    """The new domain ends its sentences in another way. With no --minutes, it overfits these few pairs and stops."""
    sources, targets = lines(text / "train.de")[:60], [f"{line} The end." for line in lines(text / "train.en")[:60]]
    corpus = write_pairs(tmp_path / "new.tsv", [*sources, "Ω Hund"], [*targets, "Ω dog"])
    held_out = write_pairs(
        tmp_path / "held.tsv", lines(text / "valid.de"), [f"{line} The end." for line in lines(text / "valid.en")]
    )
    start = trained / "run/model"
    command = ["gtrans train -s de -t en", corpus, "--valid", held_out, "--test", held_out, "--from", start]
    command += ["--output", tmp_path / "run", config(tmp_path, SCHEDULE | {"validate_every": 20})]
    assert "unrecognized arguments: --no-such-flag" in refused(*command, "-- --no-such-flag")
    printed = run(*command, "-- --cpu --patience 1").out

    done = steps(tmp_path / "run")
    assert sum(line.endswith(" The end.") for line in lines(tmp_path / "run/test.txt")) > 20  # of 40
    assert done["test"]["BLEU"] > 50 and f"from {done['before']['BLEU']:.2f} before" in printed
    assert "lacks 1 characters of the de text: Ω" in printed
    assert "early stop" in (tmp_path / "run/checkpoints/train.log").read_text("utf-8")
    old, new = (Translator(folder, cpu=True) for folder in (start, tmp_path / "run/model"))
    assert (
        new.models[0].config == old.models[0].config and new.target.dictionary.symbols == old.target.dictionary.symbols
    )
    assert "translates de to en, not en to de" in refused(*command, "-s en -t de")


def test_monolingual_text_is_back_translated_with_a_tag(text, tmp_path):
    german, english, held_out = lines(text / "train.de"), lines(text / "train.en"), lines(text / "test.en")
    corpus = write_pairs(tmp_path / "real.tsv", german[:1500], english[:1500])
    usable = english[1500:1700]
    monolingual = write(tmp_path / "english.txt", [*usable, usable[0], "", held_out[0], "A Ω."])
    output, given = tmp_path / "run", ["--valid", text / "valid", "--test", text / "test", "--monolingual", monolingual]
    printed = run("gtrans train -s de -t en", corpus, given, "--output", output, config(tmp_path, PLAN), LIMITS, "100")
    assert "200 translated, 1 repeated, 1 in the validation or test set, 1 with characters" in printed.out
    assert "differ in the direction" not in printed.err

    codec, split = load_codec(output / "data", "de"), steps(output)["prepare"]["unused split"]
    sources, targets = (
        [ids.tolist() for ids in (dataset[place] for place in range(len(dataset)))]
        for dataset in (MMapIndexedDataset(str(output / f"data/{split}.de-en.{side}")) for side in ("de", "en"))
    )
    assert [codec.decode(ids) for ids in targets] == usable
    assert {ids[0] for ids in sources} == {codec.dictionary.bos()}
    limits = {"max_len_a": round(max(1.5, 1.5 / steps(output)["prepare"]["length ratio"]), 1), "max_len_b": 20}
    reverse = Translator(
        output / "data", output / "reverse/checkpoint_best.pt", beam=1, batch_size=256, cpu=True, **limits
    )
    made_up = [codec.decode(ids[1:]) for ids in sources]
    assert reverse.task.cfg.source_lang == "en" and made_up == reverse.translate(usable) and len(set(made_up)) > 5
    assert f"{split} de-en 200 examples" in (output / "checkpoints/train.log").read_text("utf-8")
