"""Messy input to fairseq's own commands, with our models and with its Transformer."""

import os
import re
import shutil

import pytest
import torch
from fairseq import checkpoint_utils
from fairseq.data.data_utils import post_process
from sacrebleu import corpus_bleu
from support.commands import GTRANS, ROOT, SCHEDULE, SMALL, USER_DIR, generate, refused, run, train

from gtrans_plugin import InputError, Translator
from gtrans_plugin.hooks.decoding import places_to_cut
from gtrans_plugin.store.checkpoint import FORMAT_VERSION, model_flags

pytestmark = pytest.mark.slow

STOCK = f"--arch transformer {SMALL} --encoder-attention-heads 2 --decoder-attention-heads 2"
SOURCES = ["Der Hund schläft.", "", "Der Hund " * 600, "Die Katze schläft."]
REFERENCES = ["The dog sleeps.", "Nothing.", "Dogs.", "The cat жж sleeps ю in ф peace."]


@pytest.fixture(scope="session")
def messy(once, text, data):
    """Validation and test sets with an empty line, one of 1,200 words, and unknown words."""

    def build(folder):
        folder.mkdir()
        for language, lines in (("de", SOURCES), ("en", REFERENCES)):
            (folder / f"messy.{language}").write_text("\n".join(lines) + "\n", "utf-8")
        splits = ["--trainpref", text / "test", "--validpref", folder / "messy", "--testpref", folder / "messy"]
        run("gtrans prepare -s de -t en --max-length 5000 --vocab", data, splits, "--destdir", folder)

    return once("messy", build)


@pytest.fixture(scope="session")
def stock_checkpoint(once, data):
    return once("stock-with-plugin", lambda folder: train(data, folder, STOCK, "--max-update 2")) / "checkpoint_last.pt"


@pytest.fixture(params=["checkpoint", "stock_checkpoint"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("limits", ["--max-tokens 2000", "--max-tokens 600 --max-source-positions 2000"])
def test_a_long_validation_sentence_is_counted_before_the_first_update(messy, tmp_path, limits):
    result = train(messy, tmp_path, GTRANS, "--max-epoch 1", limits)
    log = result.out + result.err
    assert log.index("1 samples have invalid sizes") < log.index("begin training epoch 1")
    assert (tmp_path / "checkpoint_best.pt").exists()


def test_a_validation_set_with_nothing_that_fits(messy):
    flags = [GTRANS, "--max-tokens-valid 2"]
    assert "no sentence of the valid set" in refused("fairseq-train", messy, USER_DIR, SCHEDULE, *flags)


def test_generate_gives_one_whole_output_for_each_line(messy, either):
    result = generate(messy, either, "--max-tokens 500 --max-len-b 3 --min-len 3")
    assert [len(line.split()) for line in result.last_fields("H")] == [3, 0, 6, 3]
    assert len(result.last_fields("S")[2].split()) == 1200
    assert "line 3 has 1201 tokens, so it is translated in pieces of up to 1024" in result.out + result.err
    assert "4 translations reached the length limit" in result.out + result.err


def test_a_line_that_cannot_be_taken_in_pieces_is_refused_or_skipped_and_counted(messy, checkpoint):
    command = ["fairseq-generate", messy, USER_DIR, "--path", checkpoint, "--print-alignment --max-len-b 9"]
    assert "--print-alignment: line 3 has 1,201 tokens" in refused(*command)
    assert "on 3 of the 4 sentences" in run(*command, "--num-workers 0 --skip-invalid-size-inputs-valid-test").out


@pytest.mark.parametrize(
    ("text", "places"),
    [("▁a . ▁b c ▁d . ▁e", [2, 6]), ("▁a ▁b c d e f g", [1, 5]), ("a@@ b c@@ d@@ e f", [2]), ("a b c d", [])],
)
def test_a_long_line_is_cut_after_a_sentence_or_else_a_word(text, places):
    assert places_to_cut(text.split(), 4) == places


def test_the_default_length_limit_grows_with_the_source(data, checkpoint):
    command = ["fairseq-interactive", data, USER_DIR, "--path", checkpoint, "--beam 1 --unkpen -1000"]  # it never ends
    lengths = [
        len(run(*command, flags, stdin="▁Hund ".encode() * 29).last_fields("H")[0].split())
        for flags in ("", "--max-len-a 0")
    ]
    assert lengths == [2 * 30 + 200, 200]


@pytest.mark.parametrize("flags", ["", "--scoring sacrebleu --remove-bpe sentencepiece"])
def test_generate_scores_words_against_the_raw_references(messy, checkpoint, flags):
    result = generate(messy, checkpoint, flags, "--max-len-b 20")
    lines = [line if flags else post_process(line, "sentencepiece") for line in result.last_fields("D")]
    expected = corpus_bleu(lines, [REFERENCES])
    assert f"with beam=5: {expected}\n" in result.out and expected.score > 0


def test_without_raw_references_the_score_is_of_words_or_there_is_none(messy, data, checkpoint, tmp_path):
    for folder in (messy, data):
        shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("test.*.txt"))
    lost = generate(tmp_path / messy.name, checkpoint, "--scoring sacrebleu --max-len-b 3")
    assert "with beam=5: no score, since the data folder has lost the references' unknown words" in lost.out
    result = generate(tmp_path / data.name, checkpoint)
    lines = [post_process(line, "sentencepiece") for line in result.last_fields("D")]
    expected = corpus_bleu(lines, [(data / "test.de-en.en.txt").read_text().splitlines()], tokenize="none")
    assert f"BLEU4 = {expected.score:.2f}," in result.out


def test_interactive_uses_a_language_model_as_generate_does(data, english, checkpoint, cslm_checkpoint, tmp_path):
    folder = shutil.copytree(data, tmp_path / "data")
    shutil.copy(english / "dict.txt", folder)
    fusion = [f"--lm-path {cslm_checkpoint} --lm-weight 0.5 --beam 2 --max-len-b 20"]
    batch = generate(folder, checkpoint, *fusion)
    lines = "\n".join(batch.last_fields("S")[:3]).encode()
    typed = run("fairseq-interactive", folder, USER_DIR, "--path", checkpoint, *fusion, stdin=lines)
    scores = [[float(fields[0]) for _, fields in result.rows("H")[:3]] for result in (typed, batch)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


def test_interactive_reads_files_as_people_save_them(data, checkpoint, tmp_path):
    bpe = ["--bpe", "sentencepiece", "--sentencepiece-model", data / "sentencepiece.bpe.model"]
    lines = ["\ufeffDer Hund\rschla\u0308ft.", "", "Der Hund " * 600, "Die\u00a0Katze\u2028schläft."]
    (tmp_path / "input").write_bytes("\r\n".join(lines).encode())
    command = ["fairseq-interactive", data, USER_DIR, "--path", checkpoint, bpe, "--input", tmp_path / "input"]
    result = run(*command, "--max-len-b 30")
    dog, empty, long, cat = result.last_fields("D")
    assert long and [dog, empty, cat] == Translator(data, checkpoint).translate([*SOURCES[:2], SOURCES[3]])
    assert "line 3 has" in result.out + result.err
    (tmp_path / "input").write_bytes("schläft".encode("latin-1"))
    assert "line 1: not UTF-8" in refused(*command)


@pytest.fixture
def other_data(data, tmp_path):
    """Dictionaries of the same size, with two words swapped."""
    folder = shutil.copytree(data, tmp_path / "other")
    for path in folder.glob("dict.*.txt"):
        first, second, *rest = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join([second, first, *rest]))
    return folder


def test_another_dictionary_of_the_same_size_is_refused(other_data, either, tmp_path):
    assert "dictionaries are not the ones" in refused("fairseq-generate", other_data, USER_DIR, "--path", either)
    shutil.copy(either, tmp_path)
    resume = ["fairseq-train", other_data, USER_DIR, SCHEDULE, GTRANS, "--save-dir", tmp_path]
    assert "trained with other dictionaries" in refused(*resume)


class RunsCode:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def spoil(kind, checkpoint, path):
    state = torch.load(checkpoint)
    if kind == "not finite":
        state["model"]["decoder.layers.0.fc1.bias"][0] = torch.nan
    elif kind == "could run code":
        state["extra_state"]["note"] = RunsCode(path.parent / "ran")
    elif kind == "upgrade it":
        state["cfg"]["model"].gtrans_format = FORMAT_VERSION + 1
    torch.save(state, path)
    if kind == "cut short":
        path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize("kind", ["not finite", "could run code", "upgrade it", "cut short"])
def test_a_bad_checkpoint_gets_one_line(data, checkpoint, tmp_path, kind):
    path = tmp_path / "checkpoint_last.pt"
    spoil(kind, checkpoint, path)
    for command in (
        ["fairseq-generate", data, USER_DIR, "--path", path],
        ["fairseq-train", data, USER_DIR, SCHEDULE, GTRANS, "--save-dir", tmp_path],
    ):
        assert re.fullmatch(f"error: {path}.*{kind}.*", refused(*command))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"hello\n", b"<html>Not found</html>", b"\x80\x02"])
def test_a_file_that_is_no_checkpoint(tmp_path, content):
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(InputError, match="is not a checkpoint"):
        checkpoint_utils.load_model_ensemble([str(tmp_path / "model.pt")])


def test_a_missing_file_or_user_dir_is_named(data, english, checkpoint, bart):
    assert refused("fairseq-generate", data, USER_DIR, "--path nothing.pt").endswith("no checkpoint file nothing.pt")
    assert "no model gtrans_tiny; give its --user-dir" in refused("fairseq-generate", data, "--path", checkpoint)
    assert "no task bart_denoising" in refused("fairseq-validate", english, "--max-tokens 99 --path", bart)


def test_a_checkpoint_knows_its_format(either):
    assert model_flags(torch.load(either))["gtrans_format"] == FORMAT_VERSION


def test_resuming_as_another_model_or_optimiser(data, checkpoint, tmp_path):
    shutil.copy(checkpoint, tmp_path)
    resume = ["fairseq-train", data, USER_DIR, SCHEDULE, GTRANS, "--save-dir", tmp_path]
    assert "--encoder-ffn-embed-dim (64 and 8)" in refused(*resume, "--encoder-ffn-embed-dim 8")
    assert "--reset-optimizer" in refused(*resume, "--optimizer radam")


def first_loss(data, folder, *flags):
    result = train(data, folder, *flags, "--max-update 2 --log-interval 1 --disable-validation")
    return float(result.logged("train_inner")[0]["loss"]), torch.load(folder / "checkpoint_last.pt")["model"]


@pytest.mark.parametrize("model", [GTRANS, STOCK], ids=["ours", "stock"])
def test_bfloat16(data, tmp_path, model):
    (exact, full), (mixed, autocast), (pure, halves) = (
        first_loss(data, tmp_path / str(index), model, "--cpu --max-tokens 100", flag)
        for index, flag in enumerate(["", "--amp", "--bf16"])
    )
    name = "decoder.layers.0.fc1.weight"
    assert [mixed, pure] == pytest.approx([exact] * 2, rel=0.02)
    assert (autocast[name] - full[name]).abs().max() > 1e-5 and autocast[name].dtype == torch.float32
    assert (halves[name] - autocast[name]).abs().max() > 1e-5
    assert not torch.equal(halves[name], halves[name].bfloat16().float())  # the optimiser's unrounded copy is saved


def test_a_stored_ema_decodes_and_can_start_from_a_run_without_one(data, text, checkpoint, tmp_path):
    assert "holds no EMA" in refused("gtrans translate", data, "--path", checkpoint, "--ema")
    path = shutil.copy(checkpoint, tmp_path / "checkpoint_last.pt")
    updates = torch.load(path)["optimizer_history"][-1]["num_updates"]
    train(data, tmp_path, GTRANS, f"--store-ema --ema-decay 1 --max-update {updates + 3}")  # so it stays at the start
    assert torch.load(path)["optimizer_history"][-1]["num_updates"] == updates + 3

    def scores(path, *flags):
        return generate(data, path, *flags).last_fields("P")

    assert scores(path, ["--model-overrides", "{'use_ema': True}"]) == scores(checkpoint) != scores(path)
    (with_ema,), (before,) = Translator(data, path, ema=True).engine.models, Translator(data, checkpoint).engine.models
    torch.testing.assert_close(with_ema.state_dict(), before.state_dict())


@pytest.mark.parametrize(
    ("model", "size"),
    [("gtrans_tiny", "encoder_embed_dim"), ("bytenet_tiny", "inner_dim"), ("gru_encdec_tiny", "hidden_dim")],
)
def test_hydra_trains_and_resumes_from_the_example(data, tmp_path, model, size):
    command = ["fairseq-hydra-train", "--config-name gtrans_tiny --config-dir", ROOT / "examples"]
    settings = [f"task.data={data}", f"checkpoint.save_dir={tmp_path}", f"model._name={model}", f"+model.{size}=16"]
    for updates in (1, 2):  # the second takes the size from the checkpoint
        run(*command, settings, f"dataset.max_tokens=200 dataset.num_workers=0 optimization.max_update={updates}")
        settings = settings[:3]
    translator = Translator(data, tmp_path / "checkpoint_last.pt", max_len_b=3)
    assert getattr(translator.engine.models[0].config, size) == 16 and translator.translate("Der Hund schläft.")
    assert torch.load(tmp_path / "checkpoint_last.pt")["optimizer_history"][-1]["num_updates"] == 2


@pytest.mark.parametrize("name", ["Tom's données (1) [a] 50% #2", "12:30 $HOME {x},y"])
def test_odd_folder_names(text, tmp_path, name):
    data, checkpoint = tmp_path / name, tmp_path / name / "run/checkpoint_last.pt"
    splits = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", text / "test")]
    run("gtrans prepare -s de -t en --vocab-size 200 --keep-overlap", splits, "--destdir", data)
    for updates in (1, 2):
        train(data, data / "run", GTRANS, f"--max-update {updates}")
    ours = run(
        "gtrans translate", data, "--path", checkpoint, "--max-len-b 4 --no-checks --input", text / "test.de"
    ).out
    assert ours.splitlines() == generate(data, checkpoint, "--max-len-b 4 --remove-bpe sentencepiece").last_fields("D")


def test_a_folder_that_is_not_the_data(data, checkpoint, tmp_path):
    for folder in (tmp_path, tmp_path / "missing"):
        assert str(folder) in refused("fairseq-generate", folder, USER_DIR, "--path", checkpoint)
        assert str(folder) in refused("fairseq-train", folder, USER_DIR, SCHEDULE, GTRANS, "-s de -t en")
    assert "not found: other" in refused("fairseq-generate", data, USER_DIR, "--path", checkpoint, "--gen-subset other")
