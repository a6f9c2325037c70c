"""`gtrans import` of each family of translators and the export back, against transformers, on small random models."""

import json
import os
import shutil
import string
import sys
from functools import cache

import pytest
import torch
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from support.commands import ROOT, SCHEDULE, USER_DIR, generate, run
from support.exporting import gtrans, refusal
from support.published import import_transformers

from gtrans_plugin import InputError, Scorer, Translator
from gtrans_plugin.criterions import FusedProbabilityCriterion
from gtrans_plugin.models.generator import FastGenerator
from gtrans_plugin.nn.positions import DistanceBias
from gtrans_plugin.server.models import Models
from gtrans_plugin.store.folder import open_folder
from gtrans_plugin.text.languages import closest_language, usual_codes
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow

transformers = import_transformers()
sys.path.append(str(ROOT))
from benchmarks.quality.importing import AS_IT_IS, difference, ntrex, open_ours, same_greedy, same_ids  # noqa: E402
from benchmarks.random_translators import FAMILIES, Original, bart_sizes, make  # noqa: E402

ALPHABET = " ".join(string.ascii_letters + string.digits + string.punctuation + "äöü")
ENGLISH = ["The dog sees a small cat.", "No!", "It costs 10² ﬁne coins, doesn't it? " * 3 + "Straße"]
GERMAN = ["Der Hund sieht eine kleine Katze.", "Nein!", "Der Bär läuft über die große Straße. " * 3 + "Ja"]
T5_SIZES = {"d_model": 16, "d_kv": 6, "d_ff": 24, "num_heads": 2, "num_layers": 2, "num_decoder_layers": 1}
T5_SIZES |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20}
EN_DE = {"source_lang": "en", "target_lang": "de"}
LIMIT = 12
SEARCH = {"max_len_a": 0, "max_len_b": LIMIT, **EN_DE, **AS_IT_IS}


@pytest.fixture(scope="session")
def published(once, text):
    """Gives a family's folder, with the `original` and `ours` in it."""

    def build(family, folder):
        english, german = ((*list(read_lines(text / f"train.{side}"))[:200], ALPHABET) for side in ("en", "de"))
        sizes = T5_SIZES if family in ("t5", "madlad") else bart_sizes(2, 16, 24, 2)
        make(family, folder / "original", english, (*german, "ß"), 200, sizes, noise=0.3)
        (folder / "original/README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n# A model\n")
        gtrans("import", folder / "original", "--output", folder / "ours")

    return cache(lambda family: once(f"published-{family}", lambda folder: build(family, folder)))


@cache
def both(family, folder):
    return Original(family, folder / "original"), open_ours(folder / "ours", LIMIT)


def copy_of(folder, tmp_path, **settings):
    copy = shutil.copytree(folder / "original", tmp_path / "copy")
    (copy / "config.json").write_text(json.dumps(json.loads((copy / "config.json").read_text()) | settings))
    return copy


def assert_same(original, ours, english=ENGLISH, german=GERMAN):
    assert all(same_ids(original, ours, english, False) + same_ids(original, ours, german, True))
    assert max(difference(original, ours, *pair) for pair in zip(english, german, strict=True)) < 1e-4
    assert all(same_greedy(original, ours, english, LIMIT))


@pytest.mark.parametrize("family", FAMILIES)
def test_an_import_equals_transformers_and_takes_the_fast_search(published, family):
    original, ours = both(family, published(family))
    assert_same(original, ours)
    assert isinstance(ours.generator, FastGenerator)


# transformers' tokeniser of T5 takes id 2 for the unknown one, which in MADLAD-400 is the end.
@pytest.mark.parametrize("family", ["t5", "m2m-100", "nllb", "mbart-50", "marian"])
def test_real_text_gets_the_same_ids(published, real_data, family):
    original, ours = both(family, published(family))
    assert all(same_ids(original, ours, ntrex("src.eng")[::5], False))
    assert all(same_ids(original, ours, ntrex("ref.deu")[::5], True))


@pytest.mark.parametrize("looks_ahead", [True, False])
def test_distances_have_the_buckets_of_t5(looks_ahead):
    from transformers.models.t5.modeling_t5 import T5Attention

    bias, positions = DistanceBias(32, 2, 128, looks_ahead), torch.arange(300)
    buckets = T5Attention._relative_position_bucket(positions - positions[:, None], looks_ahead)
    assert bias.between(positions[None], positions[None])[0].equal(bias.weight[buckets].permute(2, 0, 1))


@pytest.mark.parametrize("family", ["t5", "nllb"])
def test_a_tokeniser_that_was_saved_without_its_sentencepiece_file_is_the_same(published, tmp_path, family):
    copy = copy_of(published(family), tmp_path)
    next(copy.glob("*.model")).unlink()
    gtrans("import", copy, "--output", tmp_path / "ours")
    assert_same(both(family, published(family))[0], open_ours(tmp_path / "ours", LIMIT))


@pytest.mark.parametrize(
    ("family", "target"), [("t5", "fr"), ("madlad", "fr"), ("marian-tags", "fr"), ("nllb", "zh-TW")]
)
def test_the_onnx_export_translates_every_direction_as_torch_does(published, tmp_path, monkeypatch, family, target):
    pytest.importorskip("onnxruntime")
    folder = published(family) / "ours"
    if family == "nllb":
        monkeypatch.setattr("gtrans_plugin.export.onnx.folder.MOST_BYTES", 0)
    gtrans("export", folder, "--format onnx --output", tmp_path / "onnx")
    assert (tmp_path / "onnx/model.onnx.data").exists() == (family == "nllb")
    assert open_folder(tmp_path / "onnx").published == open_folder(folder).published
    scores = []
    for language in ("de", target):
        options = SEARCH | {"target_lang": language, "beam": 3}
        expected, found = (Translator(one, **options).review(ENGLISH) for one in (folder, tmp_path / "onnx"))
        assert [one.text for one in found] == [one.text for one in expected]
        scores.append([one.score for one in found])
        assert scores[-1] == pytest.approx([one.score for one in expected], abs=1e-4)
    assert scores[0] != scores[1]


def test_a_folder_names_its_origin_and_languages_and_works_with_the_commands(published, tmp_path):
    folder = published("nllb") / "ours"
    about = open_folder(folder)
    assert about.published == {"name": "original", "licence": "cc-by-nc-4.0"}
    assert len(about.target_languages) == 202 and {"en", "ar", "ko", "zh-Hans", "zh-Hant"} < set(about.target_languages)
    assert str(folder.parent).encode() not in (folder / "model.pt").read_bytes()
    assert open_folder(published("t5") / "ours").decoding.beam == 4
    with pytest.raises(InputError, match="give --target-lang"):
        Translator(folder, source_lang="en")

    original, _ = both("nllb", published("nllb"))
    ids = original.tokenizer.convert_tokens_to_ids(original.tokens(GERMAN[:1])[0])
    expected = original.log_probs(ENGLISH[0], GERMAN[0])[range(len(ids)), ids].sum().item()
    scorer = Scorer(folder, source_lang="eng_Latn", target_lang="de-DE")
    assert scorer.log_probs(GERMAN[:1], ENGLISH[:1]) == pytest.approx([expected], abs=1e-3)

    gtrans("export", folder, "--max-len-a 0 --max-len-b 8 --output", tmp_path / "again")
    assert open_folder(tmp_path / "again").files.keys() == about.files.keys()
    source = "See https://example.org/a for 12 dogs."
    checked = Translator(tmp_path / "again", **EN_DE).review(source)
    assert checked.reasons and "https://example.org/a" in checked.text
    assert Models([tmp_path / "again"], {}).translate(("en", "de"), 1, [source])[0][0].text == checked.text


def test_fairseq_interactive_reads_a_folder_of_many_directions(published):
    folder = published("marian-tags") / "ours"
    flags = f"-s en -t fr --beam 2 --max-len-a 0 --max-len-b {LIMIT}"
    found = run("fairseq-interactive", folder, USER_DIR, ["--path", folder / "model.pt"], flags, stdin=b"A dog runs.\n")
    expected = Translator(folder, beam=2, **SEARCH | {"target_lang": "fr"}).translate("A dog runs.")
    assert found.last_fields("D") == [expected]


def test_the_loss_sees_the_bias_of_the_output(published):
    _, ours = both("marian", published("marian"))
    source, target = (
        torch.tensor(codec.encode(lines[:1])) for codec, lines in ((ours.source, ENGLISH), (ours.target, GERMAN))
    )
    inputs = {"src_tokens": source, "src_lengths": None, "prev_output_tokens": target.roll(1, dims=1)}
    sample = {"net_input": inputs, "target": target, "ntokens": target.numel()}
    loss, _, _ = FusedProbabilityCriterion(ours.task, report_accuracy=True)(ours.models[0], sample)
    expected = torch.nn.functional.cross_entropy(ours.models[0](**inputs)[0][0], target[0], reduction="sum")
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)


@pytest.mark.parametrize("family", ["t5", "marian", "mbart-50"])
def test_a_bare_fine_tuning_learns_and_goes_back_to_transformers(published, text, tmp_path, family):
    folder, data, checkpoint = published(family) / "ours", tmp_path / "data", tmp_path / "run/checkpoint_last.pt"
    splits = ["--trainpref", text / "valid", "--validpref", text / "test"]
    gtrans("prepare -s en -t de --vocab", folder, splits, "--destdir", data)
    start = ["--finetune-from-model", folder / "model.pt", "--save-dir", checkpoint.parent]
    run(
        "fairseq-train",
        data,
        USER_DIR,
        SCHEDULE,
        start,
        "--max-update 12 --warmup-updates 1 --disable-validation --no-save-optimizer-state --no-epoch-checkpoints",
    )
    gtrans("export", data, "--path", checkpoint, "--output", tmp_path / "tuned")
    about = open_folder(tmp_path / "tuned")
    assert (about.source_languages, about.target_languages, about.published) == (
        ["en"],
        ["de"],
        open_folder(folder).published,
    )
    english, german = (list(read_lines(text / f"valid.{side}")) for side in ("en", "de"))
    before, after = (sum(Scorer(one, **EN_DE).log_probs(german, english)) for one in (folder, tmp_path / "tuned"))
    assert after > before + len(english)

    gtrans("export", tmp_path / "tuned", "--format huggingface --output", tmp_path / "back")
    expected = Translator(tmp_path / "tuned", beam=1, **SEARCH).translate(english[:6])
    assert Original(family, tmp_path / "back").translate(english[:6], 1, LIMIT, 6) == expected
    if family == "t5":  # fairseq's own search, which also gives alignments
        found = generate(
            data,
            checkpoint,
            f"--gen-subset valid --beam 1 --max-len-b {LIMIT} --print-alignment",
            env={"GTRANS_STOCK_SEARCH": "1"},
        )
        assert len(found.rows("A")) == 40


def grow(folder, grown, tag):
    """Adds a character, a piece and a language, as a fine-tuning on new text does."""
    shutil.copytree(folder, grown, ignore=shutil.ignore_patterns("gtrans.json"))
    pieces = ["ř", "▁ř"]
    for path in grown.glob("*.model"):
        model = ModelProto.FromString(path.read_bytes())
        for piece in pieces:
            model.pieces.add(piece=piece, score=min(one.score for one in model.pieces) - 1)
        path.write_bytes(model.SerializeToString())
    symbols = [*pieces, tag] if tag else pieces
    words = next(grown.glob("dict*.txt")).read_text("utf-8") + "".join(f"{symbol} 1\n" for symbol in symbols)
    for language in ("en", "de"):
        (grown / f"dict.{language}.txt").write_text(words, "utf-8")
    state = torch.load(grown / "model.pt")
    for name, weight in state["model"].items():
        if "embed_tokens" in name or "output_projection" in name:
            state["model"][name] = torch.cat([weight, weight[10 : 10 + len(symbols)] * 0.9])
    flags = state["cfg"]["model"]
    flags.vocabulary_digest = None
    if tag:
        flags.language_symbols = json.dumps(json.loads(flags.language_symbols) | {"hsb": tag})
    state["cfg"]["task"] |= EN_DE
    torch.save(state, grown / "model.pt")


NEW_TAGS = {
    "madlad": "<2hsb>",
    "marian-tags": ">>hsb<<",
    "m2m-100": "__hsb__",
    "nllb": "hsb_Latn",
    "mbart-50": "hsb_DE",
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_grown_vocabulary_goes_back_and_comes_in_again(published, tmp_path, family):
    grown, back = tmp_path / "grown", tmp_path / "back"
    grow(published(family) / "ours", grown, NEW_TAGS.get(family))
    gtrans("export", grown, "--path", grown / "model.pt", "--format huggingface --output", back)
    gtrans("import", back, "--output", tmp_path / "again")
    about = open_folder(tmp_path / "again")
    assert about.published["licence"] == "cc-by-nc-4.0"
    assert ("hsb" in about.target_languages) == (family in NEW_TAGS and family != "madlad")

    english, german = [*ENGLISH, "Dvořak ř"], [*GERMAN, "ř Dvořak"]
    original = Original(family, back)
    assert "▁ř" in original.tokens(english)[-1]
    if tag := NEW_TAGS.get(family):
        assert original.tokenizer.tokenize(tag) == (["▁", tag] if family == "madlad" else [tag])
        assert original.tokenizer.convert_tokens_to_ids(tag) != original.tokenizer.unk_token_id
    ours = Translator(grown, grown / "model.pt", beam=1, **SEARCH).engine
    assert_same(original, ours, english, german)
    assert difference(original, open_ours(tmp_path / "again", LIMIT), english[-1], german[-1]) < 1e-4


def test_an_unchanged_t5_goes_back_with_its_own_ids_and_weights(published, tmp_path):
    gtrans("export", published("t5") / "ours", "--format huggingface --output", tmp_path / "back")
    original, back = both("t5", published("t5"))[0], Original("t5", tmp_path / "back")
    assert back.tokenizer.get_vocab() == original.tokenizer.get_vocab()
    torch.testing.assert_close(back.model.state_dict(), original.model.state_dict())
    assert "give --overwrite" in refusal(
        "export", published("madlad") / "ours", "--format huggingface --output", tmp_path / "back"
    )


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_pickled_weights_are_read_and_pickled_code_is_not(published, tmp_path):
    copy = copy_of(published("marian"), tmp_path)
    (copy / "model.safetensors").unlink()
    assert "has no weights" in refusal("import", copy, "--output", tmp_path / "ours")
    weights = both("marian", published("marian"))[0].model.state_dict()
    torch.save(weights | {"trap": Trap(tmp_path / "sprung")}, copy / "pytorch_model.bin")
    assert "could run code" in refusal("import", copy, "--output", tmp_path / "ours")
    assert not (tmp_path / "sprung").exists() and not (tmp_path / "ours").exists()
    names = {name: f"part{place % 2}.bin" for place, name in enumerate(weights)}
    for shard in set(names.values()):
        torch.save({name: weights[name] for name in names if names[name] == shard}, copy / shard)
    (copy / "pytorch_model.bin").unlink()
    (copy / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": names}))
    gtrans("import", copy, "--output", tmp_path / "ours")
    assert open_folder(tmp_path / "ours").origin == open_folder(published("marian") / "ours").origin


@pytest.mark.parametrize(
    ("family", "settings", "flags", "message"),
    [
        ("t5", {"model_type": "pegasus"}, "", "is a pegasus model; only marian, m2m_100, mbart, t5"),
        ("t5", {"auto_map": {"AutoModel": "own.Model"}}, "", "needs code of its own"),
        ("t5", {"d_ff": 32}, "", "wi.weight has the shape [24, 16], but its config.json means [32, 16]"),
        ("t5", {"num_layers": 3}, "", "has no weight encoder.block.2."),
        ("t5", {"task_specific_params": None}, "", "does not say what it translates"),
        ("t5", {}, "-t es", "has only de, fr"),
        ("t5", {}, "--prompt x", "--prompt needs --source-lang"),
        ("nllb", {}, "--prompt x", "--prompt has no use"),
        ("nllb", {}, "-s en -t en", "must differ"),
        ("marian", {"share_encoder_decoder_embeddings": False}, "", "share_encoder_decoder_embeddings=False"),
    ],
)
def test_what_cannot_be_imported_is_refused_by_name(published, tmp_path, family, settings, flags, message):
    assert message in refusal(
        "import", copy_of(published(family), tmp_path, **settings), flags, "--output", tmp_path / "ours"
    )
    assert not (tmp_path / "ours").exists()


def test_a_prompt_of_ones_own_is_read_before_each_source(published, tmp_path):
    copy = copy_of(published("t5"), tmp_path, task_specific_params=None)
    gtrans("import", copy, "-s en -t de", ["--prompt", FAMILIES["t5"][1]], "--output", tmp_path / "ours")
    assert_same(both("t5", published("t5"))[0], open_ours(tmp_path / "ours", LIMIT))


def test_only_an_imported_translator_goes_to_huggingface(released, tmp_path):
    assert "takes only a translator from `gtrans import`" in refusal(
        "export", released / "folder", "--format huggingface --output", tmp_path / "out"
    )


def test_languages_are_found_under_their_usual_codes():
    codes = usual_codes(["eng_Latn", "zho_Hans", "zho_Hant", "srp_Latn", "fr", "fr_BE", "ROMANCE"])
    assert codes == ["en", "zh-Hans", "zh-Hant", "sr-Latn", "fr", "fr-BE", "ROMANCE"]
    asked = {
        "en-GB": "en",
        "zh": "zh-Hans",
        "zh-TW": "zh-Hant",
        "sr-Cyrl": None,
        "fr-CA": "fr",
        "fr_BE": "fr-BE",
        "xx!": None,
    }
    assert {code: closest_language(code, codes) for code in asked} == asked
