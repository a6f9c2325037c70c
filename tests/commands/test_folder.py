"""Model folders: written by `gtrans export`, moved, and read by every command."""

import json
import shutil

import pytest
import torch
from fairseq.models.bart import BARTModel
from fairseq.models.transformer import TransformerModel
from support.commands import GTRANS, SMALL, USER_DIR, refused, run, train
from support.exporting import gtrans, refusal, stock_checkpoint
from torch.testing import assert_close

from gtrans_plugin import GTransModel, InputError, Scorer, Translator
from gtrans_plugin.server.models import Models
from gtrans_plugin.store.folder import companion_files
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.teacher import Teacher

pytestmark = pytest.mark.slow

FIXED_LIMIT = {"max_len_a": 0, "max_len_b": 20}


def export(data, checkpoint, output, *flags):
    """From a copy of the data that is then deleted, into a folder that is then moved."""
    copy = shutil.copytree(data, output.with_name("data copy"))
    gtrans("export", copy, "--path", checkpoint, "--format folder --output", output.with_name("first"), *flags)
    shutil.rmtree(copy)
    return output.with_name("first").rename(output)


@pytest.fixture(scope="session")
def folder(once, data, checkpoint):
    return once("model folder", lambda folder: folder.mkdir() or export(data, checkpoint, folder / "model")) / "model"


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "Tom's model")


@pytest.fixture(scope="module")
def sources(text):
    return list(read_lines(text / "test.de"))[:12]


@pytest.fixture(scope="module")
def expected(data, checkpoint, sources):
    return Translator(data, checkpoint).translate(sources)


def as_input(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def interactive(folder, lines, *flags):
    return run("fairseq-interactive", folder, "--path", folder / "model.pt", *flags, stdin=as_input(lines))


def test_it_holds_the_model_and_nothing_of_training(folder, data):
    names = {"dict.de.txt", "dict.en.txt", "sentencepiece.bpe.model", "model.pt"}
    names |= {path.name for path in companion_files(data)}
    description = json.loads((folder / "gtrans.json").read_text())
    assert {path.name for path in folder.iterdir()} == {*names, "gtrans.json"} and set(description["files"]) == names
    assert [description[key] for key in ("version", "source_languages", "target_languages")] == [2, ["de"], ["en"]]
    state = torch.load(folder / "model.pt")
    assert "last_optimizer_state" not in state and list(state["extra_state"]) == ["train_iterator"]


def test_every_way_to_translate_takes_it(folder, sources, expected):
    assert Translator(folder).translate(sources) == expected
    assert run("gtrans translate", folder, stdin=as_input(sources)).out.splitlines() == expected
    assert interactive(folder, sources, USER_DIR).last_fields("D") == expected
    assert GTransModel.from_pretrained(str(folder)).translate(sources) == expected


def test_the_other_commands_take_it(folder, data, checkpoint, tmp_path):
    for command, stdin in (
        ("score-phrases", b"Der Hund ||| The dog ||| 0.5\n"),
        ("embed", b""),
    ):
        output = run("gtrans", command, folder, stdin=stdin).out
        assert output and output == run("gtrans", command, data, "--path", checkpoint, stdin=stdin).out
    (alone,), (with_data,) = (
        json.loads(run("gtrans inspect", model, "--json -").out)["checkpoints"]
        for model in ([folder], [data, "--path", checkpoint])
    )
    assert alone["group weights"] == with_data["group weights"]
    gtrans("average", folder, folder, "--output", tmp_path / "mean.pt")
    assert_close(torch.load(tmp_path / "mean.pt")["model"], torch.load(checkpoint)["model"])


def test_stored_defaults_hold_until_a_caller_gives_others(folder, data, checkpoint, sources, expected, tmp_path):
    gtrans("export", folder, "--format folder --max-len-a 0 --max-len-b 3 --beam 2 --output", tmp_path / "short")
    gtrans("export", tmp_path / "short", "--format folder --decoder-groups 1 --output", tmp_path / "low")
    short = Translator(data, checkpoint, max_len_a=0, max_len_b=3, beam=2).translate(sources)
    assert Translator(tmp_path / "short").translate(sources) == short != expected
    assert Translator(tmp_path / "short", max_len_b=200, beam=5).translate(sources) == expected
    low = Translator(tmp_path / "low").engine
    assert (low.generator.beam_size, len(low.models[0].decoder.layers)) == (2, 1)
    assert "--beam has no use" in refusal("export", folder, "--format gtrans --beam 2 --output x")


@pytest.mark.parametrize("name", ["admin", "bytenet", "gru", "bart_translation", "bytenet_lm", "cslm"])
def test_each_family_scores_as_its_checkpoint_does(name, released, tmp_path):
    data = released / "data"
    scorer = Scorer(data, released / f"{name}.pt")
    text = [list(read_lines(released / one)) for one in ("gtrans.en", "sources.de")][: 1 + scorer.reads_source]
    moved = Scorer(export(data, released / f"{name}.pt", tmp_path / "model"))
    assert moved.log_probs(*text) == scorer.log_probs(*text)
    description = json.loads((tmp_path / "model/gtrans.json").read_text())
    assert description["source_languages"] == (["de"] if scorer.reads_source else [])


def test_a_pretrained_bart_opens_in_fairseq(released, tmp_path):
    folder = export(released / "data", released / "bart.pt", tmp_path / "model")
    hub = BARTModel.from_pretrained(str(folder))
    assert hub.decode(hub.encode("The dog sleeps.")) == "The dog sleeps."
    with pytest.raises(InputError, match="only pretrained"):
        Translator(folder)


def test_a_stock_model_and_its_moving_average(once, data, sources, tmp_path):
    checkpoint = stock_checkpoint(once, data, "post")
    folder = export(data, checkpoint, tmp_path / "model", "--ema --max-len-a 0 --max-len-b 20")
    expected = Translator(data, checkpoint, ema=True, checks=False, **FIXED_LIMIT).translate(sources)
    assert expected != Translator(data, checkpoint, checks=False, **FIXED_LIMIT).translate(sources)
    assert Translator(folder, checks=False).translate(sources) == expected
    assert interactive(folder, sources, USER_DIR, "--max-len-b 20").last_fields("D") == expected
    assert TransformerModel.from_pretrained(str(folder)).translate(sources) == expected


def test_the_other_formats_take_the_moving_average(data, tmp_path):
    plain = "--arch gtrans_tiny --encoder-group-type none --decoder-group-type none"
    train(data, tmp_path, plain, SMALL, "--max-update 3 --warmup-updates 1 --store-ema --ema-decay 0.5")
    checkpoint, name = tmp_path / "checkpoint_last.pt", "decoder.layers.0.fc1.weight"
    state = torch.load(checkpoint)
    for kind in ("fairseq", "gtrans"):
        gtrans("export", data, "--path", checkpoint, "--ema --format", kind, "--output", tmp_path / "out.pt")
        exported = torch.load(tmp_path / "out.pt")["model"][name]
        assert torch.equal(exported, state["extra_state"]["ema"][name])
        assert not torch.equal(exported, state["model"][name])


def test_a_multilingual_model(text, sources, tmp_path):
    data, task = tmp_path / "data", "--task translation_multi_simple_epoch --encoder-langtok tgt"
    splits = ["--trainpref", text / "train", "--validpref", text / "valid"]
    run("gtrans prepare --lang-pairs de-en,en-de --vocab-size 450", splits, "--destdir", data)
    (tmp_path / "languages").write_text("en\nde\n")
    train(data, tmp_path, GTRANS, task, "--lang-pairs de-en,en-de --max-update 60 --lang-dict", tmp_path / "languages")
    checkpoint = tmp_path / "checkpoint_last.pt"
    expected = {
        one: Translator(data, checkpoint, target_lang=one, max_len_a=0, max_len_b=9, checks=False).translate(sources)
        for one in ("de", "en")
    }
    folder = export(data, checkpoint, tmp_path / "model", "--max-len-a 0")
    gtrans("average", checkpoint, "--output", tmp_path / "mean.pt")
    (tmp_path / "languages").unlink()
    assert (
        Translator(data, tmp_path / "mean.pt", target_lang="en", max_len_a=0, max_len_b=9, checks=False).translate(
            sources
        )
        == expected["en"]
    )
    assert expected["de"] != expected["en"]
    for language, lines in expected.items():
        assert Translator(folder, target_lang=language, max_len_b=9, checks=False).translate(sources) == lines
        assert interactive(folder, sources, USER_DIR, "--max-len-b 9 -t", language).last_fields("D") == lines
    hub = GTransModel.from_pretrained(str(folder), source_lang="de", target_lang="en")
    assert hub.translate(sources, max_len_b=9) == expected["en"]


@pytest.mark.parametrize("name", ["model.pt", "dict.en.txt", "sentencepiece.bpe.model", "gtrans.json"])
def test_a_missing_or_foreign_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=name):
        Translator(copy)
    (copy / name).unlink()
    with pytest.raises(InputError, match=f"has lost its {name}"):
        Translator(copy)


def test_a_stray_tokeniser_is_named_and_other_files_are_not(copy, sources, expected):
    for name in ("README.md", "._sentencepiece.bpe.model", "my_vocab.json"):
        (copy / name).write_text("notes")
    assert Translator(copy).translate(sources) == expected
    (copy / "en.vocab.json").write_text("{}")
    assert "en.vocab.json is not this model's" in refused(
        "fairseq-interactive", copy, USER_DIR, "--path", copy / "model.pt"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3, "new": 1}, "gtrans.json has version 3"),
        ({"decoding": {"beam": "5"}}, "beam must be a whole number"),
        ({"decoding": {"beams": 5}}, "a setting 'beams'"),
        ({"decoding": {"beam": 0}}, "beam must be a whole number from 1"),
        ({"files": {"../x": ""}}, "outside its folder"),
    ],
)
def test_a_bad_description_gets_one_line(copy, change, message):
    (copy / "gtrans.json").write_text(json.dumps(json.loads((copy / "gtrans.json").read_text()) | change))
    with pytest.raises(InputError, match=message):
        Translator(copy)


def test_a_run_that_is_named_for_its_model_points_to_it(copy, tmp_path):
    model = shutil.copytree(copy, tmp_path / "run/model")
    for opener in (Translator, Scorer, lambda run: Teacher(run, ("de", "en")), lambda run: Models([run], {})):
        with pytest.raises(InputError, match=f"the run's model is {model}"):
            opener(model.parent)


def test_an_unfinished_run_says_how_to_get_its_model(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(InputError, match="repeat its `gtrans train` command"):
        Translator(tmp_path)


def test_a_folder_from_before_descriptions_still_opens(data, checkpoint, sources, expected, tmp_path):
    folder = shutil.copytree(data, tmp_path / "old")
    with pytest.raises(InputError, match="is not a model folder"):
        Translator(folder)
    shutil.copy(checkpoint, folder / "model.pt")
    assert Translator(folder).translate(sources) == expected


def test_overwriting_leaves_only_the_new_model_and_the_users_files(copy, released):
    (copy / "notes.txt").write_text("mine")
    gtrans("export", released / "data", "--path", released / "cslm.pt", "--overwrite --output", copy)
    assert {path.name for path in copy.iterdir()} == {
        *("notes.txt", "dict.txt", "sentencepiece.bpe.model", "model.pt", "gtrans.json")
    }


def test_opening_a_model_logs_none_of_fairseqs_notes(released, caplog):
    caplog.set_level("INFO")
    Translator(released / "folder")
    assert [record.name for record in caplog.records if record.name.startswith("fairseq")] == []
