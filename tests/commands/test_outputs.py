"""No command writes over an input, a model, or a file that is not its own."""

import json
import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import ANY

import pytest
from support.commands import GTRANS, SCHEDULE, USER_DIR, refused, run, words
from support.faults import contents

from gtrans_plugin import InputError, Translator
from gtrans_plugin.cli import COMMANDS, main
from gtrans_plugin.cli.outputs import Output
from gtrans_plugin.cli.parser import Parser
from gtrans_plugin.corpus.seen import Seen
from gtrans_plugin.corpus.split import SPLITS, write_splits
from gtrans_plugin.files import inside_run, staging_file, staging_folder
from gtrans_plugin.files.rules import check_run_folder, check_save_dir

FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
"""


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"needs the {module} extra")


@pytest.fixture
def home(data, released, tmp_path, monkeypatch):
    """A working folder with every kind of thing that an output may meet."""
    for name in ("data", "run/data"):
        shutil.copytree(data, tmp_path / name)
    for source, name in (("folder", "model"), ("folder", "run/model"), ("onnx", "onnx"), ("data", "vocabulary")):
        shutil.copytree(released / source, tmp_path / name)
    texts = [
        f"{folder}/{split}.{side}" for folder in ("run/text", "splits") for split in SPLITS for side in ("de", "en")
    ]
    texts += ["splits/dropped.tsv", "run/test.txt", "run/curves.png", "run/config.yaml", "saves/train.log", "in.txt"]
    texts += ["engine/model.bin", "engine/shared_vocabulary.json", "engine/config.json", "locked.txt", "locked/a"]
    checkpoints = ["run/checkpoints/checkpoint_last.pt", "saves/checkpoint_last.pt", "other.pt"]
    for name in (*texts, *checkpoints):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes((released / "gru.pt").read_bytes() if name in checkpoints else SENTENCE)
    shutil.copy(released / "admin.pt", tmp_path)
    (tmp_path / "run/run.json").write_text('{"version": 1, "steps": {}}')
    (tmp_path / "link.png").symlink_to("in.txt")
    (tmp_path / "to-run.txt").symlink_to("run/test.txt")
    os.link(tmp_path / "in.txt", tmp_path / "twin.txt")
    (tmp_path / "locked.txt").chmod(0o444)
    (tmp_path / "locked").chmod(0o555)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    (tmp_path / "locked").chmod(0o755)


SENTENCE = "Der Hund schläft.\n".encode()
ADMIN = "vocabulary --path admin.pt"
# Each ends with the flag that names its output.
TEXT_WRITERS = [
    "translate model --input in.txt --output",
    "score model --source in.txt --target in.txt --output",
    "score-phrases model --input in.txt --output",
    "score-nbest model --source in.txt --input in.txt --output",
    "label model --input in.txt --output",
    "check splits/train -s de -t en --json",
    "embed model --output",
    "embed model --plot",
    "inspect model --json",
    "inspect model --plot",
    "evaluate in.txt --reference in.txt --json",
    "evaluate in.txt --reference in.txt --plot",
]
CHECKPOINT_WRITERS = [
    f"export {ADMIN} --format fairseq --output",
    "export model --format gtrans --output",
    f"graft {ADMIN} --output",
    "average admin.pt admin.pt --output",
]
MODEL_FOLDER_WRITERS = [
    f"export {ADMIN} --format folder --output",
    pytest.param(f"export {ADMIN} --format onnx --output", marks=needs("onnx")),
    pytest.param(f"export {ADMIN} --format ctranslate2 --output", marks=needs("ctranslate2")),
]
PROTECTED_FILES = words("""
    run/run.json run/config.yaml run/test.txt run/curves.png run/text/train.en run/text/new.txt run/data/dict.de.txt
    run/model/model.pt run/model/new.txt run/checkpoints/checkpoint_last.pt run/checkpoints/mean.pt to-run.txt
    model/model.pt model/gtrans.json model/dict.en.txt model/vocab.json onnx/model.onnx engine/model.bin
    engine/config.json data/dict.en.txt data/train.de-en.de.bin data/test.de-en.en.txt data/sentencepiece.bpe.model
    saves/checkpoint_last.pt saves/checkpoint_best.pt saves/train.log splits/test.en splits/dropped.tsv locked.txt
    locked/a locked/new.txt in.txt/below run data
""")
PROTECTED_FOLDERS = words("""
    run run/text run/data run/checkpoints run/text/new locked locked/new in.txt in.txt/below
""")
OTHER_MODELS = ["model", "onnx", "engine", "run/model"]
BY_THE_RULE = "belongs to|also an input|is an input|read-only|a folder|did not write|holds|would replace|a model folder"


def assert_refused(home, command, outputs, message=BY_THE_RULE):
    def state():
        return {path: path.lstat().st_ctime_ns for path in home.rglob("*")}

    before = state()
    for output in outputs:
        with pytest.raises(SystemExit, match=message):
            main([*command.split(), output])
        assert state() == before, output


def test_every_argument_that_names_an_output_is_declared_as_one():
    for name, command in COMMANDS.items():
        command.add_arguments(parser := Parser())
        for action in parser._actions:
            if action.dest in ("output", "destdir", "json", "plot", "review"):
                assert isinstance(action, Output), (name, action.dest)


@pytest.mark.parametrize("command", TEXT_WRITERS)
def test_no_result_replaces_what_is_protected(home, command):
    assert_refused(home, command, [*PROTECTED_FILES, "other.pt"])


@pytest.mark.parametrize("command", CHECKPOINT_WRITERS)
def test_a_checkpoint_replaces_its_own_earlier_self_and_another_only_when_told(home, command):
    assert_refused(home, command, ["other.pt"], "holds another model; give --overwrite")
    assert_refused(home, command.replace("--output", "--overwrite --output"), PROTECTED_FILES)
    for output in ("new.pt", "new.pt", "run/beside.pt", "other.pt --overwrite", "other.pt"):
        main(f"{command} {output}".split())
    assert (home / "other.pt").read_bytes() == (home / "new.pt").read_bytes()


@pytest.mark.parametrize("command", MODEL_FOLDER_WRITERS)
def test_a_model_folder_replaces_its_own_earlier_self_and_another_only_when_told(home, command):
    assert_refused(home, command, OTHER_MODELS)
    assert_refused(home, command.replace("--output", "--overwrite --output"), [*PROTECTED_FOLDERS, "data", "saves"])
    main(f"{command} run/new".split())
    (home / "run/new/README.md").write_text("mine")
    main(f"{command} run/new".split())
    other = "engine" if "ctranslate2" in command else "run/model"
    main(f"{command} {other} --overwrite".split())
    assert contents(home / "run/new") == contents(home / other) | {"README.md": ANY}
    next((home / "run/new").glob("model.*")).chmod(0o444)
    assert_refused(home, command, ["run/new"], "read-only")


def test_prepare_check_and_import_take_nothing_of_anothers(home):
    assert_refused(home, "check splits/train -s de -t en --output", ["run/text/train", "splits/test", "locked/clean"])
    assert_refused(home, "prepare -s de -t en --trainpref splits/train --destdir", [*PROTECTED_FOLDERS, *OTHER_MODELS])
    assert_refused(home, "import some-model --overwrite --output", [*PROTECTED_FOLDERS, "data", "saves", "engine"])


def test_functions_are_under_the_rule_too(home, text):
    corpus = [str(text / "valid")]
    (home / "mine").mkdir()
    (home / "mine/train.en").write_text("mine")
    for folder in (*PROTECTED_FOLDERS, "mine"):
        with pytest.raises(InputError, match=BY_THE_RULE):
            write_splits(corpus, ("de", "en"), home / folder)
    assert [path.read_text() for path in (home / "mine").iterdir()] == ["mine"]
    for _ in range(2):
        write_splits(corpus, ("de", "en"), home / "mine/splits")
    for name in (*PROTECTED_FILES, "other.pt"):
        with pytest.raises(InputError, match=BY_THE_RULE), staging_file(home / name):
            pytest.fail(f"{name} was opened")
    for folder in ("run/model", "run/text/new", "model", "data", "saves", "locked/new"):
        with pytest.raises(InputError, match=BY_THE_RULE):
            check_run_folder("--output", home / folder)
    check_run_folder("--output", home / "run")
    with inside_run(home / "run"), staging_file(home / "run/test.txt") as staged:
        staged.write_text("the run's own")
    assert (home / "run/test.txt").read_text() == "the run's own"


@pytest.mark.parametrize("name", ["twin", "run/test.en", "saves/test.en", "model/test.en", "data/test.en", "run.json"])
def test_a_plain_result_is_written_and_replaced_beside_what_is_protected(home, name):
    for _ in range(2):
        main(["evaluate", "in.txt", "--reference", "in.txt", "--json", name])
    assert json.loads((home / name).read_text())["systems"][0]["chrF"] == 100


@pytest.mark.parametrize(
    ("command", "output", "message"),
    [
        ("translate model --input in.txt --output", "twin.txt", "also an input"),
        ("translate model --input link.png --output", "data/../in.txt", "also an input"),
        ("translate model --glossary in.txt --output", "in.txt", "also an input"),
        (f"translate {ADMIN}:other.pt --output", "other.pt", "also an input"),
        ("embed model --words in.txt --plot", "link.png", "also an input"),
        ("embed model --output x.png --plot", "x.png", "both name"),
        ("evaluate other.pt --reference in.txt --json", "in.txt", "also an input"),
        ("score model --target in.txt --output", "in.txt", "also an input"),
        ("score-phrases model --input in.txt --output", "in.txt", "also an input"),
        ("score-nbest model --source in.txt --output", "in.txt", "also an input"),
        ("average admin.pt --overwrite --output", "admin.pt", "also an input"),
        (f"graft {ADMIN} --overwrite --output", "admin.pt", "also an input"),
        pytest.param("export model --format onnx --overwrite --output", "model", "is an input", marks=needs("onnx")),
        ("export model --decoder-groups 1 --overwrite --output", "model", "is an input"),
        ("translate model --input in.txt --input", "twin.txt", "2"),
    ],
)
def test_an_input_is_no_output_by_any_name(home, command, output, message):
    assert_refused(home, command, [output], message)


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
    Seen().write(data)
    expected, identity = Translator(data, checkpoint).translate(lines), data.stat().st_ino
    mine = ["my_vocab.json", "old.merges.txt", "merges.txt", "dict.fr.txt", "train.de-en.de.txt"]
    for name in mine:
        (data / name).write_text("mine 1\n")
    assert "keeps the old one" in run(*prepare(text, data, 300)).err
    assert [(data / name).read_text() for name in mine] == ["mine 1\n"] * len(mine)
    assert len((data / "dict.de.txt").read_text().splitlines()) == 296 and data.stat().st_ino == identity
    assert Translator(data, checkpoint).translate(lines) == expected
    (kept,) = data.glob("earlier-vocabulary-*")
    assert (kept / "seen.npz").is_file()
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
def test_a_full_disk_in_the_other_formats(released, tmp_path, kind):
    command = ["gtrans export", released / "data", "--path", released / "admin.pt", "--format", kind]
    command += ["--output", tmp_path / "out"]
    assert refused(*command, before=FULL_DISK).endswith("File too large")
    assert list(tmp_path.iterdir()) == []


def test_a_save_dir_that_cannot_be_used(data, tmp_path):
    (tmp_path / "file").touch()
    train = ["fairseq-train", data, USER_DIR, SCHEDULE, GTRANS, "--max-update 1 --save-dir"]
    assert "cannot write to --save-dir" in refused(*train, tmp_path / "file/run")
    assert "takes ${x} for a reference" in refused(*train, tmp_path / "${x}")


def test_a_save_dir_is_in_no_model_data_or_finished_run(home):
    for folder in ("model", "model/saves", "onnx", "engine", "data", "run", "run/model", "run/data", "run/text/saves"):
        with pytest.raises(InputError, match=f"--save-dir {folder} .*choose another"):
            check_save_dir("--save-dir", Path(folder))
    for folder in ("saves", "new", "data/checkpoints", "run/checkpoints", "run/reverse", "run/mine"):
        check_save_dir("--save-dir", Path(folder))
    (home / "run/run.json").write_text('{"version": 2, "request": {}, "tested": {"scores": null}}')
    before = contents(home / "run")
    assert "belongs to the run" in refused(
        "fairseq-train", home / "data", USER_DIR, SCHEDULE, GTRANS, "--save-dir", home / "run/checkpoints"
    )
    assert contents(home / "run") == before
