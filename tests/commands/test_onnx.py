"""`--format onnx`, from the command to raw text. The contract suite checks the graph for every architecture."""

import re
import shutil
import subprocess
import sys

import pytest
from sacrebleu import corpus_bleu
from support.commands import GTRANS, ROOT, refused, run, train
from support.exporting import STOCK_FORMS, stock_checkpoint

from gtrans_plugin import InputError, Scorer, Translator
from gtrans_plugin.corpus.shortlist import learn_shortlist
from gtrans_plugin.store.vocabulary import load_dictionary
from gtrans_plugin.text.lines import read_lines

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

from gtrans_plugin.export.onnx.folder import export_onnx  # noqa: E402

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sources(text):
    return list(read_lines(text / "test.de"))


def assert_same(first, second, lines):
    for ours, expected in zip(first.stream_nbest(lines), second.stream_nbest(lines), strict=True):
        assert [one.text for one in ours] == [one.text for one in expected]
        assert [one.score for one in ours] == pytest.approx([one.score for one in expected], abs=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"beam": 1}, {"nbest": 3, "lenpen": 2, "batch_size": 7}, {"max_len_a": 0.5, "max_len_b": 1}]
)
def test_it_gives_torchs_translations_and_scores(onnx_folder, data, checkpoint, sources, options, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    lines = [*sources, "", "Der Hund schläft. Die Katze läuft. 🐕", "Łukasz sieht https://example.org"]
    assert_same(
        Translator(onnx_folder, **options), Translator(data, checkpoint, split_sentences=True, **options), lines
    )


def test_the_graph_has_standard_operators_only(onnx_folder):
    model = onnx.load(onnx_folder / "model.onnx")
    onnx.checker.check_model(model)
    assert [opset.domain for opset in model.opset_import] == [""]


def without_torch(code, folder):
    barred = "import sys; sys.modules.update(dict.fromkeys(['torch', 'fairseq', 'onnx']))\n"
    result = subprocess.run([sys.executable, "-c", barred + code], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_command_and_the_docs_example_need_no_torch(onnx_folder, data, checkpoint, tmp_path):
    (tmp_path / "deployed").symlink_to(onnx_folder)
    (tmp_path / "in").write_text("Der Hund schläft.\n")
    expected = Translator(data, checkpoint).translate("Der Hund schläft.") + "\n"
    command = "from gtrans_plugin.cli import main; main(['translate', 'deployed', '--input', 'in'])"
    (example,) = re.findall(r"```python\n(import numpy.*?)```", (ROOT / "docs/deploy.md").read_text(), re.DOTALL)
    example = re.sub(r'encode\(".*?"\)', 'encode("Der Hund schläft.")', example)
    assert without_torch(command, tmp_path) == expected
    assert without_torch(f"sys.modules['gtrans_plugin'] = None\n{example}", tmp_path) == expected


def test_a_model_that_needs_torch_says_so_where_there_is_none(released):
    command = "from gtrans_plugin.cli import main\ntry: main(['translate', 'folder'])\n"
    said = without_torch(command + "except SystemExit as end: print(end)", released)
    assert re.fullmatch(r"gtrans translate: error: this needs (torch|fairseq): .* pip install \.\n", said)


def test_an_export_of_version_1_translates_as_it_did(released):
    expected = list(read_lines(released / "gtrans.en"))
    assert Translator(released / "onnx").translate(read_lines(released / "sources.de")) == expected


@pytest.mark.parametrize("form", STOCK_FORMS)
def test_fairseqs_own_transformer(once, data, sources, tmp_path, form):
    checkpoint = stock_checkpoint(once, data, form)
    export_onnx(data, checkpoint, tmp_path / "model")
    options = {"max_len_a": 0, "max_len_b": 15, "split_sentences": False}
    assert_same(Translator(tmp_path / "model", **options), Translator(data, checkpoint, **options), sources)


@pytest.mark.parametrize("tags", ["tgt", "src --decoder-langtok", "src --decoder-langtok --lang-tok-replacing-bos-eos"])
def test_a_multilingual_model(data, text, tmp_path, tags):
    task = "--task translation_multi_simple_epoch --lang-pairs de-en,en-de --encoder-langtok"
    train(data, tmp_path, GTRANS, task, tags, "--max-update 60")
    checkpoint = tmp_path / "checkpoint_last.pt"
    export_onnx(data, checkpoint, tmp_path / "model")
    for source, target in (("de", "en"), ("en", "de")):
        options = {
            "source_lang": source,
            "target_lang": target,
            "max_len_a": 0,
            "max_len_b": 15,
            "split_sentences": False,
        }
        lines = list(read_lines(text / f"test.{source}"))
        assert_same(Translator(tmp_path / "model", **options), Translator(data, checkpoint, **options), lines)
    with pytest.raises(InputError, match="one of de, en"):
        Translator(tmp_path / "model")


def test_the_shortlist_holds_a_words_translation_first(data):
    words = load_dictionary(data, "de")
    always, by_source = learn_shortlist(data, [("de", "en")], words, words)
    assert words[by_source[words.index("▁Hund"), 0]] == "▁dog" and always[:4].tolist() == [0, 1, 2, 3]


def test_the_fast_ways_keep_the_score(data, checkpoint, text, sources, tmp_path, monkeypatch):
    monkeypatch.setattr("gtrans_plugin.corpus.shortlist.COMMON_WORDS", 20)
    monkeypatch.setattr("gtrans_plugin.corpus.shortlist.WORDS_FOR_EACH", 10)
    export_onnx(data, checkpoint, tmp_path / "fast", fast=True)
    operators = str(onnx.load(tmp_path / "fast/model.onnx").graph.node)
    assert "MatMulInteger" in operators and "ScatterElements" in operators

    def bleu(*model, **options):
        translations = Translator(*model, batch_size=2, **options).translate(sources)
        return corpus_bleu(translations, [list(read_lines(text / "test.en"))]).score

    least = bleu(data, checkpoint) - 5  # of 40 sentences; benchmarks/deploy.py measures the real loss
    assert bleu(tmp_path / "fast") > least > 30 and bleu(data, checkpoint, early_stop=True, shortlist=data) > least


def test_a_folder_without_its_data_is_fast_without_a_shortlist(released, data, tmp_path):
    folder = shutil.copytree(released / "folder", tmp_path / "model")
    export = ["gtrans export", folder, "--format onnx --fast --output", tmp_path / "fast"]
    assert "unless --shortlist names" in run(*export).err
    assert Translator(tmp_path / "fast").translate("Der Hund schläft.")
    assert "has no training set" in refused(*export, "--shortlist", tmp_path)


def test_what_it_cannot_do_is_refused(onnx_folder, data, checkpoint, gru_checkpoint, tmp_path):
    for name, value in {
        **dict.fromkeys(["fp16", "int8", "ema", "sampling", "early_stop"], True),
        **{"temperature": 2, "no_repeat_ngram_size": 2, "model_overrides": {"a": 1}, "shortlist": data, "beam": 33},
        **{"path": checkpoint, "target_lang": "fr"},
    }.items():
        with pytest.raises(InputError, match=name.replace("_", "-").replace("early-stop", "stops early")):
            Translator(onnx_folder, **{name: value})
    with pytest.raises(InputError, match="only translates"):
        Scorer(onnx_folder)
    with pytest.raises(InputError, match="GRUModel, and --format onnx takes Transformers only"):
        export_onnx(data, gru_checkpoint, tmp_path / "out")
    assert not (tmp_path / "out").exists()
