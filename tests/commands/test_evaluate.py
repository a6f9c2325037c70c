import json

import pytest
from sacrebleu import corpus_bleu, corpus_chrf
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest
from support.commands import generate, refused, run

from gtrans_plugin import InputError
from gtrans_plugin.analysis.scores import evaluate, read_translations
from gtrans_plugin.cli.evaluate import TOKENIZERS
from gtrans_plugin.text.lines import read_lines


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


@pytest.mark.usefixtures("plots")
def test_scores_lengths_and_significance(text, tmp_path):
    references = list(read_lines(text / "test.en"))
    good = [line.replace("the ", "a ") for line in references]
    bad = [" ".join(line.split()[:5]) for line in good[:-1]] + [""]
    files = [write(tmp_path / name, lines) for name, lines in (("good", good), ("_$bad$", bad), ("same", good))]
    sources = write(tmp_path / "source", ["word " * (5 if index < 10 else 55) for index in range(40)] + [""])
    outputs = ["--json", tmp_path / "out.json", "--plot", tmp_path / "out.png"]
    table = run("gtrans evaluate", files, "--reference", text / "test.en", "--source", sources, outputs).out

    results = json.loads((tmp_path / "out.json").read_text())
    first, second, third = results["systems"]
    assert second["BLEU"] == round(corpus_bleu(bad, [references]).score, 2) and f"{second['BLEU']:.2f}" in table
    assert second["chrF"] == round(corpus_chrf(bad, [references]).score, 2)
    assert results["sentences by length"] == {"0-9": 10, "50+": 30}
    assert first["BLEU by length"]["0-9"] == round(corpus_bleu(good[:10], [references[:10]]).score, 2)
    assert second["BLEU p"] < 0.01 and third["BLEU p"] == 1 and "BLEU p" not in first
    assert "BLEU|nrefs:1|case:mixed|eff:no|tok:13a" in table and (tmp_path / "out.png").exists()


def test_fairseq_generates_output_is_put_in_order(data, checkpoint, tmp_path):
    result = generate(data, checkpoint, "--remove-bpe sentencepiece --nbest 2")
    (tmp_path / "log").write_text(result.out, "utf-8")
    assert read_translations(tmp_path / "log") == result.last_fields("D")[::2]


@pytest.mark.parametrize(
    ("line", "message"), [("D-1\t-1.5\ta dog", "no translation D-0"), ("D-0\t-1\t▁a", "--remove-bpe")]
)
def test_output_that_would_score_wrongly_is_refused(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read_translations(write(tmp_path / "log", [line]))


@pytest.mark.parametrize(("hypotheses", "references"), [(10, 21), (21, 10)])
def test_unequal_counts_are_both_named(tmp_path, hypotheses, references):
    files = [write(tmp_path / name, ["a b c d"] * count) for name, count in (("h", hypotheses), ("r", references))]
    message = refused("gtrans evaluate", files[0], "--reference", files[1])
    assert f"h has {hypotheses} lines" in message and f"r has {references}" in message


def test_p_values_are_sacrebleus(text, monkeypatch):
    monkeypatch.setattr("gtrans_plugin.analysis.scores.CHUNK_LINES", 7)
    references = list(read_lines(text / "test.en"))[:39]
    systems = {word: [line.replace(word, "x ") for line in references] for word in ("the ", "a ")}
    theirs = PairedTest(list(systems.items()), {"BLEU": BLEU(), "chrF": CHRF()}, [references], "bs", 1000)()[1]
    ours = evaluate(systems, references)["systems"][1]
    expected = [theirs[name][1].p_value for name in ("BLEU", "chrF2")]
    assert [ours["BLEU p"], ours["chrF p"]] == pytest.approx(expected, abs=1e-4) and max(expected) > 0.05


def test_every_reference_counts(tmp_path):
    texts = {"h": ["a b c d e", "f g h i"], "one": ["a b c d x", "y y"], "two": ["z b c d e", "f g h i"]}
    files = {name: write(tmp_path / name, lines) for name, lines in texts.items()}
    results = json.loads(
        run("gtrans evaluate", files["h"], "--reference", files["one"], "--reference", files["two"], "--json -").out
    )
    assert results["systems"][0]["BLEU"] == round(corpus_bleu(texts["h"], [texts["one"], texts["two"]]).score, 2) == 100
    assert results["signatures"]["BLEU"].startswith("nrefs:2|") and set(TOKENIZERS) == set(BLEU.TOKENIZERS)


@pytest.mark.parametrize(
    ("line", "flags", "score", "tokenizer", "warning"),
    [
        ("今天天气很好", "--target-lang zh_Hans", 100, "zh", None),
        ("今天天气很好", "", 100, "zh", "no spaces between their words, so BLEU's tokeniser is zh"),
        ("今天天气很好", "--tokenize 13a", 0, "13a", "13a gives a BLEU near 0"),
        ("今天 天气 很 好", "", 100, "13a", None),
        ("วันนี้อากาศดีมาก", "-t tha_Thai", 100, "char", None),
        ("O tempo está bom", "-t pt-BR", 100, "13a", None),
    ],
)
def test_the_tokeniser_suits_the_language(tmp_path, line, flags, score, tokenizer, warning):
    file = write(tmp_path / "text", [line] * 3)
    result = run("gtrans evaluate", file, "--reference", file, "--json -", flags)
    results = json.loads(result.out)
    assert results["systems"][0]["BLEU"] == score and f"tok:{tokenizer}|" in results["signatures"]["BLEU"]
    assert warning in result.err if warning else not result.err
