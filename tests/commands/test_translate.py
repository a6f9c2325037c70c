import csv
import gzip
import json
import os
import re
import shutil

import pytest
import sacrebleu
import torch
from support.commands import generate, refused, run

from gtrans_plugin import InputError, Translator
from gtrans_plugin.store.checkpoint import read_checkpoint


@pytest.fixture(scope="module")
def translator(data, checkpoint):
    return Translator(data, checkpoint)


@pytest.fixture(scope="module")
def sources(text):
    return (text / "test.de").read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def expected(data, checkpoint):
    return generate(data, checkpoint, "--remove-bpe sentencepiece").last_fields("D")


@pytest.fixture
def command(data, checkpoint):
    return ["gtrans", "translate", data, "--path", checkpoint]


@pytest.mark.environment
def test_standard_input_gives_fairseqs_translations_in_order(command, text, expected):
    result = run(command, "--batch-size 7 --buffer-size 16", stdin=(text / "test.de").read_bytes())
    assert result.out.splitlines() == expected
    assert re.fullmatch(r"\d+ of 40 lines needs? review.*\n", result.err)  # and no progress bar in a log


def test_files_may_be_compressed(command, text, expected, tmp_path):
    file = tmp_path / "the input.gz"
    file.write_bytes(gzip.compress((text / "test.de").read_bytes()))
    result = run(command, "--input", file, "--output", tmp_path / "out.gz", "--no-progress-bar")
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()).decode().splitlines() == expected
    assert (result.out, len(result.err.splitlines())) == ("", 1)


def test_from_python(translator, sources, expected):
    assert translator.translate(sources) == expected
    assert translator.translate(sources[0]) == expected[0]
    assert translator.translate([]) == []


def test_it_reads_no_further_than_its_buffer(translator, sources, expected):
    lines = iter(sources)
    assert next(translator.stream(lines, buffer_size=8)) == expected[0]
    assert len(list(lines)) == 32


def test_every_line_gets_one_line(command, sources, expected):
    inner_cr, long = sources[1].replace(" ", "\r", 1), "Hund " * 1500
    result = run(command, stdin=f"\ufeff{sources[0]}\r\n\n{inner_cr}\n{long}\n \n{sources[2]}".encode())
    lines = result.out.split("\n")
    assert lines[:3] + lines[4:] == [expected[0], "", expected[1], " ", expected[2], ""]
    assert lines[3].strip() and lines[3].endswith(" ")


def test_a_text_keeps_its_layout_and_its_numbers(translator, sources, expected):
    assert (
        translator.translate(f"  - {sources[0]}\r\n\n3.14\n{sources[1]} \n")
        == f"  - {expected[0]}\r\n\n3.14\n{expected[1]} \n"
    )
    assert translator.translate(sources[0].upper()) == expected[0].upper()
    assert "386" in translator.translate("Der Hund sieht 386 Katzen.").split()


def test_lines_that_need_review_are_listed_with_their_reasons(command, translator, sources, tmp_path):
    lines = [sources[0], "=Собака бежит", "Der Hund sieht KEEP 7x."]
    flags = ["--review", tmp_path / "review.tsv", "--output-format", "jsonl", "--keep", "KEEP 7.", "--keep", "^none"]
    result = run(command, flags, stdin="\n".join(lines).encode())
    found = [json.loads(line)["translations"][0] for line in result.out.splitlines()]
    assert found[0]["reasons"] == [] and found[0]["confidence"] > 0.3 > found[1]["confidence"]
    assert found[1]["reasons"] == translator.review(lines[1]).reasons == ["the model does not know this script"]
    assert "KEEP 7x" in found[2]["text"]
    with (tmp_path / "review.tsv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file, csv.excel_tab)
    assert header == ["line", "source", "result", "reason"]
    assert rows[0] == ["2", "'=Собака бежит", "'=Собака бежит", "the model does not know this script"]
    assert result.err.startswith(f"{len(rows)} of 3 lines need")


@pytest.mark.parametrize("engine", ["torch", "onnx"])
def test_the_length_limit_follows_the_sentence_and_not_its_batch(request, data, checkpoint, sources, engine):
    model = (request.getfixturevalue("onnx_folder"),) if engine == "onnx" else (data, checkpoint)
    translator = Translator(*model, max_len_a=0.6, max_len_b=1, checks=False)
    together, alone = translator.review(sources[:12]), list(map(translator.review, sources[:12]))
    assert [(one.text, one.reasons) for one in together] == [(one.text, one.reasons) for one in alone]
    assert sum("the translation reached the length limit" in one.reasons for one in together) > 6


def test_a_growing_limit_from_an_export_holds_as_a_given_one_does(data, checkpoint, sources, tmp_path):
    run("gtrans export", data, "--path", checkpoint, "--max-len-a 0.5 --max-len-b 1 --output", tmp_path / "model")
    lines = sorted(sources, key=len)[-4:]
    given = Translator(data, checkpoint, max_len_a=0.5, max_len_b=1).review(lines)
    assert all("the translation reached the length limit" in one.reasons for one in given)
    stored = Translator(tmp_path / "model").review(lines)
    assert [(one.text, one.reasons) for one in stored] == [(one.text, one.reasons) for one in given]
    description = tmp_path / "model/gtrans.json"  # a limit that was derived still gives way to pieces
    description.write_text(description.read_text().replace('"firm_limit": true', '"firm_limit": false'))
    assert Translator(tmp_path / "model").translate(lines) != [one.text for one in given]


@pytest.mark.parametrize(
    "flags", ["--beam 1", "--lenpen 3", "--max-len-b 4", "--max-len-a 0.2 --max-len-b 1", "--no-repeat-ngram-size 1"]
)
def test_search_flags_mean_what_they_do_in_fairseq(data, gtrans_run, text, sources, flags):
    early = gtrans_run / "checkpoint1.pt"  # unsure enough for the search to matter
    flags += " --batch-size 1" if "--max-len-a" in flags else ""  # fairseq's limit follows the batch
    flags += "" if "--max-len" in flags else " --max-len-b 30"
    ours = run("gtrans translate", data, "--path", early, "--input", text / "test.de", "--no-checks", flags)
    assert ours.out.splitlines() == generate(data, early, "--remove-bpe sentencepiece", flags).last_fields("D")
    assert ours.out.splitlines() != Translator(data, early, checks=False, max_len_b=30).translate(sources)


@pytest.mark.parametrize("flag", ["int8", "fp16"])
@pytest.mark.environment
def test_lower_precision_translates_nearly_the_same(data, checkpoint, translator, sources, expected, flag):
    rough = Translator(data, checkpoint, cpu=True, **{flag: True})
    assert sacrebleu.corpus_bleu(rough.translate(sources), [expected]).score > 85
    tokens = torch.tensor([[9, 30, 2]])
    engines = (rough.engine, translator.engine)
    logits = [one.models[0](tokens.to(one.device), None, tokens.to(one.device))[0].cpu() for one in engines]
    assert 0 < (logits[0] - logits[1]).abs().mean() < 0.2


def test_a_bad_line_leaves_the_earlier_output_whole(command, tmp_path):
    (tmp_path / "out").write_text("earlier")
    message = refused(command, "--output", tmp_path / "out", "--buffer-size 1", stdin=b"Der Hund.\nK\xfche\n")
    assert "standard input, line 2: not UTF-8" in message
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "earlier"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--input missing.de", "cannot read missing.de"),
        ("--output .", "is a folder"),
        ("--path missing.pt", "--path is given twice"),
        ("--beam 0", "--beam must be a whole number from 1"),
        ("--keep (", "is not a regular expression"),
        ("--int8 --fp16", "exclude each other"),
        ("--model-overrides logit", "must be a dictionary"),
        ("--model-overrides {'groupmix':'logit'}", "no setting 'groupmix'"),
        ("--model-overrides {'encoder_layers':3}", "does not fit"),
    ],
)
def test_bad_arguments_get_one_line(command, flags, message):
    assert message in refused(command, flags)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_bad_checkpoints_are_refused_with_the_reason(data, checkpoint, tmp_path):
    (tmp_path / "cut.pt").write_bytes(checkpoint.read_bytes()[:5000])
    (tmp_path / "text.pt").write_text("hello")
    torch.save({"weights": 1}, tmp_path / "other.pt")
    torch.save({"model": MakesAFolder(tmp_path / "ran")}, tmp_path / "code.pt")
    state = read_checkpoint(checkpoint)
    state["model"]["decoder.layers.0.fc1.bias"][0] = torch.nan
    torch.save(state, tmp_path / "nan.pt")

    reasons = {"cut": "cut short", "text": "not a checkpoint", "other": "not a fairseq", "code": "run code"}
    for name, reason in (reasons | {"nan": "not finite"}).items():
        with pytest.raises(InputError, match=f"{name}.pt.*{reason}"):
            Translator(data, tmp_path / f"{name}.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["dict.en.txt", "sentencepiece.bpe.model"])
@pytest.mark.parametrize("damage", ["missing", "garbled"])
def test_a_damaged_data_folder_names_the_file(data, checkpoint, tmp_path, name, damage):
    folder = shutil.copytree(data, tmp_path / "data")
    (folder / name).unlink()
    if damage == "garbled":
        (folder / name).write_text("nonsense\n")
    with pytest.raises(InputError, match=name):
        Translator(folder, checkpoint)


def test_an_earlier_checkpoint_without_its_training_data_needs_the_languages_named(released, tmp_path):
    data, checkpoint = released / "data", tmp_path / "old.pt"
    state = torch.load(released / "gtrans.pt")
    state["cfg"]["task"] |= {"source_lang": None, "target_lang": None}
    torch.save(state, checkpoint)
    for name in ("dict.de.txt", "dict.en.txt", "sentencepiece.bpe.model"):
        (tmp_path / name).write_bytes((data / name).read_bytes())
    assert "--source-lang and --target-lang" in refused("gtrans translate", tmp_path, "--path", checkpoint)
    translator = Translator(tmp_path, checkpoint, source_lang="de", target_lang="en")
    assert translator.translate("Der Hund schläft.") == Translator(released / "folder").translate("Der Hund schläft.")
