"""`gtrans evaluate`: a printed score is true."""

import json
import re

import pytest
from sacrebleu import corpus_bleu, corpus_chrf
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest
from support.commands import generate, refused, run
from support.figures import curves, drawn_by

from gtrans_plugin import InputError
from gtrans_plugin.analysis.scores import count_steps, evaluate
from gtrans_plugin.analysis.translations import read_translations
from gtrans_plugin.cli.evaluate import TOKENIZERS
from gtrans_plugin.text.bleu import choose_tokenizer, require_tokenizer
from gtrans_plugin.text.lines import read_lines


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


@pytest.mark.usefixtures("plots")
def test_scores_lengths_and_significance(text, tmp_path, capsys):
    references = list(read_lines(text / "test.en"))
    good = [line.replace("the ", "a ") for line in references]
    bad = [" ".join(line.split()[:5]) for line in good[:-1]] + [""]
    files = [write(tmp_path / name, lines) for name, lines in (("good", good), ("_$bad$", bad), ("same", good))]
    sources = write(tmp_path / "source", ["word " * (5 if index < 10 else 55) for index in range(40)] + [""])
    outputs = ["--json", tmp_path / "out.json", "--plot", tmp_path / "out.png"]
    figure = drawn_by("gtrans evaluate", files, "--reference", text / "test.en", "--source", sources, outputs)
    table = capsys.readouterr().out

    results = json.loads((tmp_path / "out.json").read_text())
    first, second, third = results["systems"]
    assert second["BLEU"] == round(corpus_bleu(bad, [references]).score, 2) and f"{second['BLEU']:.2f}" in table
    assert second["chrF"] == round(corpus_chrf(bad, [references]).score, 2)
    assert results["sentences by length"] == {"0-9": 10, "50+": 30}
    assert first["BLEU by length"]["0-9"] == round(corpus_bleu(good[:10], [references[:10]]).score, 2)
    assert second["BLEU p"] < 0.01 and third["BLEU p"] == 1 and "BLEU p" not in first
    assert "BLEU|nrefs:1|case:mixed|eff:no|tok:13a" in table
    assert curves(figure.axes[0]) == {system["name"]: system["BLEU by length"] for system in results["systems"]}


def test_fairseq_generates_output_is_put_in_order(data, checkpoint, tmp_path):
    result = generate(data, checkpoint, "--remove-bpe sentencepiece --nbest 2")
    (tmp_path / "log").write_text(result.out, "utf-8")
    assert read_translations(tmp_path / "log") == result.last_fields("D")[::2]


def test_output_that_lacks_a_translation_is_refused(tmp_path):
    with pytest.raises(InputError, match="no translation D-0"):
        read_translations(write(tmp_path / "log", ["D-1\t-1.5\ta dog"]))


def in_pieces(line):
    return re.sub(r"(\w\w)(?=\w\w)", r"\1 ", "▁" + line.replace(" ", " ▁"))


def test_text_in_subwords_gets_the_score_of_its_words(text, tmp_path):
    references = list(read_lines(text / "test.en"))
    plain = [line.replace("the ", "a ") for line in references]
    forms = {
        "nmt": [re.sub(r"(\w\w)(?=\w\w)", r"\1@@ ", line) for line in plain],
        "pieces": list(map(in_pieces, plain)),
        "log": [f"D-{number}\t-1\t{in_pieces(line)}" for number, line in enumerate(plain)],
    }
    files = [write(tmp_path / name, lines) for name, lines in forms.items()]
    result = run("gtrans evaluate", files, "--json - --reference", write(tmp_path / "r", map(in_pieces, references)))
    expected = round(corpus_bleu(plain, [references]).score, 2)
    assert [system["BLEU"] for system in json.loads(result.out)["systems"]] == [expected] * 3 and 10 < expected < 99
    marked = [*plain, "@@ -1,3 +1,4 @@", "user@@ host", "▁ is a block"]
    assert read_translations(write(tmp_path / "marked", marked)) == marked


def test_tokenised_text_is_scored_against_raw_text_only_when_asked(tmp_path):
    tokenised, raw = (
        write(tmp_path / "t", ["It 's a big red dog ."] * 200),
        write(tmp_path / "r", ["It's a big red dog."] * 200),
    )
    assert f"{tokenised} is tokenised and {raw} is not" in refused("gtrans evaluate", tokenised, "--reference", raw)
    asked = run("gtrans evaluate", tokenised, "--reference", raw, "--tokenize 13a --json -")
    expected = round(corpus_bleu(["It 's a big red dog ."], [["It's a big red dog."]]).score, 2)
    assert json.loads(asked.out)["systems"][0]["BLEU"] == expected and not asked.err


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
    steps = []
    ours = evaluate(systems, references, progress=steps.append)["systems"][1]
    assert sum(steps) == count_steps(2, 39)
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
    ("line", "language", "tokenizer"),
    [
        ("今天天气很好", "zh_Hans", "zh"),
        ("今天天气很好", None, "zh"),
        ("今天 天气 很 好", None, "13a"),
        ("วันนี้อากาศดีมาก", "tha_Thai", "char"),
        ("O tempo está bom", "pt-BR", "13a"),
    ],
)
def test_the_tokeniser_suits_the_language(line, language, tokenizer):
    lines = [line] * 3
    assert require_tokenizer(lines, language) == tokenizer
    results = evaluate({"same": lines}, lines, language=language)
    assert results["systems"][0]["BLEU"] == 100 and f"tok:{tokenizer}|" in results["signatures"]["BLEU"]


@pytest.mark.parametrize(
    ("line", "flags", "message"),
    [
        ("今天天气很好", "--tokenize 13a", "near 0; give --tokenize zh"),
        ("วันนี้อากาศดีมาก", "-t zh", "near 0; give --tokenize char"),
    ],
)
def test_a_tokeniser_that_finds_no_words_is_refused(tmp_path, line, flags, message):
    file = write(tmp_path / "text", [line] * 3)
    assert message in refused("gtrans evaluate", file, "--reference", file, flags)


def test_a_missing_tokeniser_has_a_stand_in_for_training_but_not_for_a_report(monkeypatch):
    monkeypatch.setattr("gtrans_plugin.text.bleu.find_spec", lambda name: None)
    lines = ["今日はとてもいい天気です"]
    assert choose_tokenizer(lines, "ja") == require_tokenizer(lines, "ja", "char") == "char"
    with pytest.raises(InputError, match=r"sacrebleu\[ja\]', or count characters"):
        require_tokenizer(lines, "ja")
