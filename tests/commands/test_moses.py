"""`gtrans score-phrases`, `score-nbest` and `embed`."""

import gzip
import json
import math
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.commands import generate, refused, run
from support.figures import drawn_by

from gtrans_plugin import InputError, Scorer
from gtrans_plugin.inference.moses import score_nbest_list, score_phrase_table
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow

ENTRY = "der Hund ||| the dog ||| 0.5 2.718"


@pytest.fixture(scope="module")
def scorer(data, gru_checkpoint):
    return Scorer(data, gru_checkpoint)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("moses")


def test_scores_are_those_of_fairseqs_own_scoring(scorer, data, text, gru_checkpoint):
    stock = generate(data, gru_checkpoint, "--score-reference").last_fields("P")
    sources, targets = (list(read_lines(text / f"test.{language}")) for language in ("de", "en"))
    expected = [sum(map(float, row.split())) * math.log(2) for row in stock]
    assert scorer.log_probs(targets, sources) == pytest.approx(expected, abs=2e-3)


def test_text_outside_the_vocabulary_pays_for_its_spelling_or_ranks_last(scorer, tmp_path):
    targets = ["the dog ж", "the dog жж", "the dog 犬", "犬", "一只狗 dog 在跑"]
    short, longer, wider, *junk = scorer.log_probs(targets, ["der Hund"] * 5)
    (ids,) = scorer.target.encode(targets[:1])
    source, prefix = (
        torch.tensor(row, device=scorer.device) for row in (scorer.source.encode(["der Hund"]), [[2, *ids[:-1]]])
    )
    tokens = scorer.model.get_normalized_probs(scorer.model(source, (source != 1).sum(dim=1), prefix), log_probs=True)
    byte = math.log(257)
    assert short == pytest.approx(tokens[0, range(len(ids)), ids].sum().item() - 3 * byte, abs=1e-4)
    assert [short - longer, short - wider] == pytest.approx([2 * byte, byte], abs=1e-4) and junk == [-math.inf] * 2
    (tmp_path / "list").write_text("0 ||| 犬 ||| F= 1 ||| 1", "utf-8")
    assert list(score_nbest_list(scorer, tmp_path / "list", ["der Hund"], "N")) == [
        "0 ||| 犬 ||| F= 1 N= -100000 ||| 1"
    ]


@settings(max_examples=25)
@given(
    start=st.sampled_from(["", "\ufeff"]),
    rest=st.sampled_from(["", " ", "\t", " ||| 0-0 1-1 ||| 3 4 1", "  |||  ||| \u00a0 |||"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    last=st.integers(0, 3),
)
def test_every_other_byte_stays(scorer, folder, start, rest, ending, last):
    (probability,) = map(math.exp, scorer.log_probs(["the dog"], ["der Hund"]))
    table = start + ending.join([ENTRY + rest] * 2) + ending * last
    (folder / "table").write_bytes(table.encode())
    scored = "".join(score_phrase_table(scorer, folder / "table"))
    added = re.findall(r"2\.718( [\d.e-]+)", scored)
    assert [float(score) for score in added] == pytest.approx([probability] * 2, rel=1e-3)
    assert scored.replace(added[0], "").replace(added[1], "") == table


def test_the_command_with_gzip_and_the_penalty(data, gru_checkpoint, tmp_path):
    (tmp_path / "in.gz").write_bytes(gzip.compress(f"{ENTRY}\n犬 犬 Hund ||| dog ж ||| 1 ||| 0-0\n".encode()))
    files = ["--input", tmp_path / "in.gz", "--output", tmp_path / "out.gz"]
    run("gtrans score-phrases", data, "--path", gru_checkpoint, files, "--unknown-penalty")
    known, unknown = (line.split(" ||| ") for line in read_lines(tmp_path / "out.gz"))
    assert known[2].split()[3] == "1" and unknown[3] == "0-0"
    assert float(unknown[2].split()[2]) == pytest.approx(math.e**3, rel=1e-5)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("der Hund ||| the dog", "2 of the 3 fields"),
        (" ||| the dog ||| 1", "a phrase is empty"),
        ("der ||| the ||| 0-0 ||| 1", "must be the scores"),
        ("der ||| the ||| ", "must be the scores"),
        ("Hund " * 2000 + "||| the ||| 1", "limit of 1,024"),
    ],
    ids=["fields", "empty", "alignment", "no scores", "long"],
)
def test_a_malformed_line_is_named(scorer, tmp_path, line, problem):
    (tmp_path / "table").write_text(f"{ENTRY}\n\n{line}\n")
    with pytest.raises(InputError, match=f"table, line 3: .*{problem}"):
        list(score_phrase_table(scorer, tmp_path / "table"))


def test_a_late_malformed_line_leaves_the_earlier_output(data, gru_checkpoint, tmp_path):
    (tmp_path / "in").write_text("\n" * 10_000 + "broken\n")
    (tmp_path / "out").write_text("earlier")
    files = ["--input", tmp_path / "in", "--output", tmp_path / "out"]
    assert "line 10001" in refused("gtrans score-phrases", data, "--path", gru_checkpoint, files)
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out"} and (tmp_path / "out").read_text() == "earlier"


def test_both_models_add_to_an_nbest_list(scorer, data, english, gru_checkpoint, cslm_checkpoint, tmp_path):
    (tmp_path / "source").write_text("Die Katze\nDer Hund\n")
    nbest = b"1 ||| The dog  ||| LM0= -4 TM0= -1 -2 ||| -3.5\n0 |||  ||| LM0= -9 TM0= 0 0 ||| -9 ||| 0-0\n"
    once = run("gtrans score-nbest", data, "--path", gru_checkpoint, "--source", tmp_path / "source", stdin=nbest).out
    twice = run("gtrans score-nbest", english, "--path", cslm_checkpoint, "--unknown-penalty", stdin=once.encode()).out
    added = r" NeuralTM0= (\S+) NeuralLM0= (\S+) 0"
    translation, language = ([float(score) for score in side] for side in zip(*re.findall(added, twice), strict=True))
    assert translation == pytest.approx(scorer.log_probs(["The dog", ""], ["Der Hund", "Die Katze"]), abs=1e-3)
    assert language == pytest.approx(Scorer(english, cslm_checkpoint).log_probs(["The dog", ""]), abs=1e-3)
    assert re.sub(added, "", twice).encode() == nbest
    assert "needs --source" in refused("gtrans score-nbest", data, "--path", gru_checkpoint)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("1 ||| a ||| F= 1 ||| 1", "--source has 1 lines"),
        ("-1 ||| a ||| F= 1", "number"),
        ("0 ||| a ||| N= 1", "--name"),
    ],
)
def test_a_malformed_nbest_line_is_named(scorer, tmp_path, line, problem):
    (tmp_path / "list").write_text(line)
    with pytest.raises(InputError, match=f"list, line 1: .*{problem}"):
        list(score_nbest_list(scorer, tmp_path / "list", ["ein Hund"], "N"))


def embed(data, checkpoint, folder, *flags):
    figure = drawn_by("gtrans embed", data, "--path", checkpoint, "--output", folder / "out", *flags)
    records = {record.pop("text"): record for record in map(json.loads, read_lines(folder / "out"))}
    drawn = {label.get_text(): list(label.xy) for label in figure.axes[0].texts}
    assert drawn == {text: record["map"] for text, record in records.items() if "map" in record}
    assert figure.axes[0].collections[0].get_offsets().tolist() == list(drawn.values())
    return records


@pytest.mark.usefixtures("plots")
def test_word_vectors_are_the_embeddings(scorer, data, gru_checkpoint, tmp_path):
    records = embed(data, gru_checkpoint, tmp_path, "--plot-points 20 --plot", tmp_path / "map.png")
    row = scorer.model.encoder.embed_tokens.weight[scorer.source.dictionary.index("▁Hund")]
    assert records["Hund"]["vector"] == row.tolist()
    assert ["map" in record for record in records.values()][19:21] == [True, False]


@pytest.mark.usefixtures("plots")
def test_a_word_that_the_model_cannot_spell_has_no_vector(data, gru_checkpoint, tmp_path):
    (tmp_path / "words").write_text("Hund\nŁukasz\nKatze\nVogel\n", "utf-8")
    records = embed(data, gru_checkpoint, tmp_path, "--words", tmp_path / "words", "--plot", tmp_path / "map.svg")
    assert records.pop("Łukasz") == {"vector": None} and all("map" in record for record in records.values())


@pytest.mark.usefixtures("plots")
def test_phrase_vectors_are_the_summaries_and_labels_stay_text(scorer, data, gru_checkpoint, tmp_path):
    phrases = ["der Hund", "die kleine Katze schläft", r"$\broken{$", "<b>ein</b> Vogel"]
    (tmp_path / "phrases").write_text("\n".join(phrases), "utf-8")
    records = embed(data, gru_checkpoint, tmp_path, "--phrases", tmp_path / "phrases", "--plot", tmp_path / "map.svg")
    assert list(records) == phrases and "<b>" not in (tmp_path / "map.svg").read_text("utf-8")
    summary = scorer.model.encoder(torch.tensor(scorer.source.encode(phrases[:1]), device=scorer.device))
    assert records["der Hund"]["vector"] == pytest.approx(summary.flatten().tolist(), abs=1e-5)


def test_a_transformers_phrase_vector_does_not_depend_on_its_batch(data, checkpoint):
    scorer = Scorer(data, checkpoint)
    together = scorer.phrase_vectors(["die kleine Katze schläft", "der Hund"])
    torch.testing.assert_close(together[1:], scorer.phrase_vectors(["der Hund"]), atol=1e-5, rtol=1e-5)
