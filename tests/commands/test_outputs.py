"""No command writes over an input, a model, or a file that is not its own."""

import os
import shutil
import subprocess

import pytest
from support.commands import GTRANS, ROOT, SCHEDULE, USER_DIR, refused, run
from support.faults import contents

from gtrans_plugin import InputError, Translator
from gtrans_plugin.cli import main
from gtrans_plugin.files import staging_folder
from gtrans_plugin.loading.models import vocabulary_folder

FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
"""


@pytest.fixture
def home(data, checkpoint, released, tmp_path, monkeypatch):
    shutil.copytree(data, tmp_path / "data")
    shutil.copytree(released / "folder", tmp_path / "model")
    for name in ("run/checkpoint_last.pt", "other.pt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(checkpoint, tmp_path / name)
    (tmp_path / "in.txt").write_text("Der Hund schläft.\n")
    (tmp_path / "link.png").symlink_to("in.txt")
    os.link(tmp_path / "in.txt", tmp_path / "twin.txt")
    monkeypatch.chdir(tmp_path)
    return tmp_path


MODEL = "data --path run/checkpoint_last.pt"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("translate model --input in.txt --output in.txt", "also an input"),
        ("translate model --input in.txt --output twin.txt", "also an input"),
        ("translate model --input link.png --output data/../in.txt", "also an input"),
        ("translate model --glossary in.txt --output in.txt", "also an input"),
        ("translate model --output model/gtrans.json", "also an input"),
        (f"translate {MODEL}:other.pt --output other.pt", "also an input"),
        (f"translate {MODEL} --output data/test.de-en.en.txt", "also an input"),
        ("translate model --output other.pt", "would replace a checkpoint"),
        ("translate model --output data/dict.en.txt", "a part of the model or data"),
        ("translate model --output in.txt/below", "is not a folder"),
        ("embed model --words in.txt --plot link.png", "also an input"),
        ("embed model --output x.png --plot x.png", "both name"),
        (f"inspect {MODEL} --json run/checkpoint_last.pt", "also an input"),
        ("evaluate in.txt --reference twin.txt --json model/model.pt", "a part of the model"),
        ("evaluate other.pt --reference in.txt --json in.txt", "also an input"),
        ("score model --target in.txt --output in.txt", "also an input"),
        ("score-phrases model --input in.txt --output in.txt", "also an input"),
        ("score-nbest model --source in.txt --output in.txt", "also an input"),
        ("average other.pt other.pt --output run/checkpoint_last.pt", "that a training saved"),
        ("average other.pt other.pt --output model/model.pt", "a part of the model"),
        (f"export {MODEL} --format gtrans --output data/dict.de.txt", "also an input"),
        (f"export {MODEL} --output other.pt", "that a training saved"),
        (f"export {MODEL} --format ctranslate2 --output data", "is an input"),
        (f"export {MODEL} --format ctranslate2 --output model", "did not write"),
        ("export model --format onnx --output data", "did not write"),
        ("export model --format onnx --output model", "holds the model"),
        ("translate model --input in.txt --input twin.txt", "2"),
    ],
)
def test_it_is_refused_and_nothing_changes(home, command, message):
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    with pytest.raises(SystemExit, match=message):
        main(command.split())
    assert {path: path.read_bytes() for path in home.rglob("*") if path.is_file()} == before


def shell(line):
    return subprocess.run(["bash", "-c", line], capture_output=True, text=True)


def test_the_shells_own_redirections(home):
    (home / "log").write_text("before\n")
    assert shell("gtrans evaluate in.txt --reference in.txt --json /dev/stdout >> log").returncode == 0
    assert (home / "log").read_text().startswith('before\n{\n  "') and "chrF|nrefs" in (home / "log").read_text()
    assert "(standard input)" in shell("gtrans translate model --output in.txt < in.txt").stderr
    assert "also an input" in shell("gtrans translate model --input in.txt >> in.txt").stderr
    assert shell("gtrans evaluate in.txt --reference in.txt | true").stderr == ""
    full = shell("gtrans evaluate in.txt --reference in.txt > /dev/full")
    assert full.stderr.endswith("gtrans evaluate: error: No space left on device\n") and full.returncode == 1


def prepare(text, folder, size):
    splits = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", text / split)]
    return ["gtrans prepare -s de -t en --vocab-size", [size], splits, "--destdir", folder]


def test_prepare_again_keeps_a_users_files_and_a_trained_runs_vocabulary(home, text, checkpoint):
    data, lines = home / "data", ["Der Hund schläft.", "Die Katze läuft."]
    expected, identity = Translator(data, checkpoint).translate(lines), data.stat().st_ino
    mine = ["my_vocab.json", "old.merges.txt", "merges.txt", "dict.fr.txt", "train.de-en.de.txt"]
    for name in mine:
        (data / name).write_text("mine 1\n")
    assert "keeps the old one" in run(*prepare(text, data, 300)).err
    assert [(data / name).read_text() for name in mine] == ["mine 1\n"] * len(mine)
    assert len((data / "dict.de.txt").read_text().splitlines()) == 296 and data.stat().st_ino == identity
    assert Translator(data, checkpoint).translate(lines) == expected
    (kept,) = data.glob("earlier-vocabulary-*")
    assert Translator(kept, checkpoint).translate(lines) == expected
    assert "keeps the old one" not in run(*prepare(text, data, 300)).err


@pytest.mark.parametrize("name", ["dict.de.txt", "sentencepiece.bpe.model", "vocab.json", "test.de-en.en.txt"])
def test_prepare_replaces_no_file_of_anothers(text, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert name in refused(*prepare(text, tmp_path, 300))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_live_runs_scratch_folder_stays_and_a_dead_ones_goes(tmp_path):
    (tmp_path / ".partial-abcd1234").mkdir()
    (tmp_path / ".partial-notes").mkdir()
    with staging_folder(tmp_path) as first, staging_folder(tmp_path) as second:
        (first / "a").touch()
        (second / "b").touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-notes", "a", "b"]
    with pytest.raises(InputError, match="did not write"), staging_folder(tmp_path, lambda _: ["a"]) as third:
        (third / "b").write_text("new")
    assert (tmp_path / "a").exists() and (tmp_path / "b").read_text() == ""


@pytest.mark.parametrize("kind", ["fairseq", "ctranslate2"])
def test_a_full_disk_in_the_other_formats(data, admin_checkpoint, tmp_path, kind):
    command = ["gtrans export", data, "--path", admin_checkpoint, "--format", kind, "--output", tmp_path / "out"]
    assert refused(*command, before=FULL_DISK).endswith("File too large")
    assert list(tmp_path.iterdir()) == []
    run(*command)


def test_a_save_dir_that_cannot_be_used(data, tmp_path):
    (tmp_path / "file").touch()
    train = ["fairseq-train", data, USER_DIR, SCHEDULE, GTRANS, "--max-update 1 --save-dir"]
    assert "cannot write to --save-dir" in refused(*train, tmp_path / "file/run")
    assert "takes ${x} for a reference" in refused(*train, tmp_path / "${x}")


@pytest.mark.slow
def test_own_data_spares_the_reference_and_tunes_with_the_models_vocabulary(text, data, checkpoint, tmp_path):
    shutil.copytree(text, tmp_path, dirs_exist_ok=True)
    recipe, before = f"cd {tmp_path} && bash {ROOT}/examples/own_data.sh de en valid valid test", contents(tmp_path)
    assert "also an input" in shell(f"{recipe} .").stderr
    assert contents(tmp_path) == before
    assert vocabulary_folder(checkpoint) == data
    tuned = shell(f"{recipe} run --finetune-from-model {checkpoint} --max-update 1 --distributed-world-size 1")
    assert tuned.returncode == 0, tuned.stderr
    assert (tmp_path / "run/data/dict.en.txt").read_bytes() == (data / "dict.en.txt").read_bytes()
    assert len(set((tmp_path / "run/test.en").read_text().splitlines())) > 30
