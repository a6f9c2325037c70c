"""`gtrans check`, and the same checks in `write_splits`."""

import json
import math
import random
from itertools import pairwise, product

import numpy as np
import pytest
from support.commands import run, words
from support.corpora import WRITERS, write

from gtrans_plugin import InputError
from gtrans_plugin.cli import check as check_command
from gtrans_plugin.cli import parse_arguments
from gtrans_plugin.corpus.checks import alignment
from gtrans_plugin.corpus.checks.corpus import check_corpora
from gtrans_plugin.corpus.checks.features import word_stems
from gtrans_plugin.corpus.checks.lexicon import meetings
from gtrans_plugin.corpus.checks.repair import has_lost_characters, without_entities, without_mojibake
from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.corpus.split import write_splits
from gtrans_plugin.text.demo import Grammar
from gtrans_plugin.text.lines import read_lines

DE_EN = ("de", "en")
GRAMMAR = Grammar(1)
PAIRS = list(dict.fromkeys(GRAMMAR.sentence() for _ in range(620)))[:600]
PERSIAN, CHINESE = "اما در مورد آن چیزی نمیدانم", "他们昨天晚上在公园里走了很久，然后回家了。"  # noqa: RUF001
FRENCH = "Nous avons mangé une très bonne soupe chez nos voisins hier soir."


def table(path, pairs):
    path.write_text("".join(f"{source}\t{target}\n" for source, target in pairs), "utf-8")
    return str(path)


def shifted(pairs, offset):
    return [(source, pairs[(row - offset) % len(pairs)][1]) for row, (source, _) in enumerate(pairs)]


def swapped(pairs):
    return [pair[::-1] for pair in pairs]


def invented(text):
    """Writes a language that no identifier knows, with no word in common with the other side."""
    return text.lower().translate(str.maketrans("aeiounrstdhl", "oyuaiqmxkbwz"))


@pytest.fixture
def check(tmp_path, capsys):
    """Runs the command in this process, and gives its lines for each kind, its JSON and what it printed."""

    def check(pairs, *flags, languages=DE_EN):
        corpus = pairs if isinstance(pairs, str) else table(tmp_path / "corpus.tsv", pairs)
        arguments = ["check", corpus, "-s", languages[0], "-t", languages[1], "--json", tmp_path / "found.json"]
        check_command.run(parse_arguments(words(arguments, *flags)))
        (result,) = json.loads((tmp_path / "found.json").read_text())
        lines = {}
        for found in result["findings"]:
            lines.setdefault(found["kind"], []).extend(range(found["first_line"], found["last_line"] + 1))
        return lines, result, capsys.readouterr().out

    return check


def damaged():
    pairs = list(PAIRS)
    pairs[100:160] = shifted(pairs[100:160], 1)
    pairs[200:230] = swapped(pairs[200:230])
    pairs[250] = pairs[250][::-1]
    pairs[300] = (pairs[300][0], FRENCH)
    pairs[310] = ("Die MÃ¤nner sehen den Hund.", "The men see the dog.")
    pairs[320] = ("Der Hund &amp; die Katze.", "The dog &amp; the cat.")
    pairs[330] = pairs[5]
    pairs[340:342] = [("OK", "OK"), ("Hash", "hash")]
    pairs[350] = ("Die M\ufffdnner sehen den Vogel.", "The men see the bird.")
    pairs[360] = (pairs[360][1], pairs[360][1])
    return pairs


def test_a_clean_corpus_has_no_finding(check):
    lines, _, printed = check(PAIRS)
    assert lines == {} and printed.endswith("600 pairs: 600 to keep as they are, 0 to repair, 0 to drop\n")


def test_each_kind_is_reported_by_the_files_own_line_with_an_example(check):
    lines, _, printed = check([DE_EN, *damaged()])
    assert len(set(lines.pop("shifted")) ^ set(range(102, 162))) <= 1
    assert lines == {
        "swapped": [*range(202, 232), 252],
        "wrong language": [302],
        "mojibake": [312],
        "stray entities": [322],
        "duplicate": [332],
        "lost characters": [352],
        "untranslated": [362],
    }
    assert "corpus.tsv, lines 202-231, 252\n" in printed and "(the translation stands 1 pair later)" in printed
    assert f"corpus.tsv, line 302\n    de: {PAIRS[300][0]}\n    en: {FRENCH}\n" in printed


@pytest.mark.parametrize("name", ["clean", "clean.tsv", "clean.csv.gz", "clean.jsonl"])
def test_the_output_is_the_repaired_corpus_without_the_dropped_pairs(check, tmp_path, name):
    quoted = ('"Der Hund", sagt die Kuh.', '"The dog", says the cow.')
    lines, *_ = check([*damaged(), quoted], "--output", tmp_path / name)
    expected = [*PAIRS, quoted]
    expected[310] = ("Die Männer sehen den Hund.", "The men see the dog.")
    expected[320] = ("Der Hund & die Katze.", "The dog & the cat.")
    expected[159], expected[340:342] = damaged()[159], damaged()[340:342]
    gone = {*lines["shifted"], 301, 331, 351, 361}
    assert list(read_corpus(str(tmp_path / name), DE_EN)) == [
        pair for line, pair in enumerate(expected, start=1) if line not in gone
    ]


def test_the_output_is_never_the_corpus(check, tmp_path):
    with pytest.raises(InputError, match="also an input"):
        check(PAIRS, "--output", tmp_path / "corpus.tsv")
    with pytest.raises(InputError, match="must be a prefix"):
        check(PAIRS, "--output", tmp_path / "clean.tmx")


def test_training_text_is_repaired_and_a_given_set_is_not(tmp_path):
    own = [("Ein Bär &amp; ein Wolf.", "A bear &amp; a wolf.")]
    corpus, test, shown = table(tmp_path / "a.tsv", damaged()), table(tmp_path / "b.tsv", own), []
    report = write_splits([corpus], DE_EN, tmp_path / "out", valid=test, test=test, show=shown.append)
    train = list(read_corpus(str(tmp_path / "out/train"), DE_EN))
    assert {PAIRS[250], ("OK", "OK"), ("Hash", "hash"), ("Der Hund & die Katze.", "The dog & the cat.")} <= set(train)
    assert not set(damaged()[101:159]) & set(train) and list(read_corpus(str(tmp_path / "out/test"), DE_EN)) == own
    assert report.repaired == {"swapped": 31, "mojibake": 1, "stray entities": 1}
    assert "test: kept as it is given, with 1 stray entities" in report.lines()[-1] and PAIRS[0][1] in shown[0]


@pytest.mark.parametrize(
    ("pairs", "languages", "message"),
    [
        (PAIRS, ("en", "de"), "its sides look swapped"),
        (PAIRS[:12], ("en", "de"), "its sides look swapped"),
        (swapped(PAIRS[:360]) + PAIRS[360:], DE_EN, "its sides look swapped"),
        ([(english, invented(german)) for german, english in PAIRS], ("hsb", "en"), "its sides look swapped"),
        (shifted(PAIRS, -1), DE_EN, "look shifted, first at line 1, where the translation stands 1 pair earlier"),
        (PAIRS[:99] + shifted(PAIRS[99:], 2), DE_EN, "look shifted, first at line 100,"),
        (shifted(PAIRS, 40), DE_EN, "stands 40 pairs later"),
        (list(zip(*map(sorted, zip(*PAIRS, strict=True)), strict=True))[::-1], DE_EN, "the two sides are unrelated"),
        (PAIRS, ("fi", "en"), "the text given as fi seems to be de"),
    ],
    ids=["swapped", "few", "mostly", "one known", "shifted", "lost lines", "far", "sorted apart", "language"],
)
def test_a_corpus_that_is_wrong_as_a_whole_stops_training_unless_it_is_trusted(tmp_path, pairs, languages, message):
    corpus = table(tmp_path / "a.tsv", pairs)
    with pytest.raises(InputError, match=f"a.tsv: .*{message}.*--trust-corpus"):
        write_splits([corpus], languages, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    report = write_splits([corpus], languages, tmp_path / "out", trust_corpus=True)
    assert set(read_corpus(str(tmp_path / "out/train"), languages)) <= set(pairs)
    assert report.pairs["train"] > 0.75 * len(pairs)


def test_lines_that_are_lost_one_after_another_spoil_all_that_follows(check):
    targets = [target for row, (_, target) in enumerate(PAIRS) if row < 350 or row % 25]
    lines, result, _ = check(list(zip((source for source, _ in PAIRS), targets, strict=False)))
    assert len({*lines["shifted"], *lines["misaligned"]} ^ set(range(351, len(targets) + 1))) <= 2
    assert [found["offset"] for found in result["findings"]] == [-1, -2, -3, 0]


def test_one_swapped_file_among_others_is_named(tmp_path):
    corpora = [table(tmp_path / "a.tsv", PAIRS[:500]), table(tmp_path / "b.tsv", swapped(PAIRS[500:]))]
    with pytest.raises(InputError, match=r"b\.tsv: its sides look swapped"):
        write_splits(corpora, DE_EN, tmp_path / "out")


def test_unknown_languages_are_checked_against_each_other_and_never_dropped(check):
    pairs = [(invented(german), english[::-1].lower()) for german, english in PAIRS]
    pairs[50:90], pairs[400:420] = shifted(pairs[50:90], -1), swapped(pairs[400:420])
    pairs[500] = (FRENCH, pairs[500][1])
    lines, result, _ = check(pairs, languages=("qaa", "qab"))
    assert len(set(lines.pop("shifted")) ^ set(range(51, 91))) <= 1 and not result["flaws"]
    assert lines == {"swapped": list(range(401, 421)), "doubtful language": [501]}


def test_two_sides_in_one_language_are_not_swapped_or_shifted(check):
    shortened = [(english, " ".join(english.split()[:4]) + f" {row}.") for row, (_, english) in enumerate(PAIRS)]
    lines, result, _ = check(shortened, languages=("text", "summary"))
    assert not result["flaws"] and not lines.keys() & {"swapped", "shifted", "misaligned", "wrong language"}


def test_a_shift_shows_in_the_lengths_alone(check):
    generator = random.Random(1)

    def noise(letters, length):
        return "".join(generator.choices(letters, k=length))

    lengths = [generator.randint(10, 150) for _ in range(400)]
    pairs = [(noise("abcdefghijkl", n), noise("mnopqrstuvwx", n + generator.randint(-5, 5))) for n in lengths]
    pairs[200:260] = shifted(pairs[200:260], 1)
    assert len(set(check(pairs, languages=("qaa", "qab"))[0]["shifted"]) ^ set(range(201, 261))) <= 3


@pytest.mark.parametrize(
    "pairs", [PAIRS[:1], [("1", "2")] * 30, [("a", ""), ("", "b"), ("c", "d")], [("x" * 50_000, "y")]]
)
def test_odd_corpora_are_no_trouble(check, pairs):
    assert not check(pairs, "--columns 1,2")[1]["flaws"]


@pytest.mark.parametrize(
    ("text", "repaired"),
    [
        ("MÃ¤nner und GrÃ¶ÃŸe", "Männer und Größe"),
        ("Il est lÃ", "Il est là"),
        ("voilÃ le travail", "voilà le travail"),
        ("itâ€™s", "it\u2019s"),
        ("Привет".encode().decode("latin-1"), "Привет"),
        (PERSIAN.encode().decode("cp1256"), PERSIAN),
        (CHINESE.encode().decode("gbk", "ignore"), None),
        (" ".join(PERSIAN.encode().decode("latin-1").split()), None),
        (PERSIAN, PERSIAN),
        (CHINESE, CHINESE),
        ("Il a été\xa0» là\xa0!", "Il a été\xa0» là\xa0!"),
        ("NÃO É AMANHÃ", "NÃO É AMANHÃ"),
        ("„Größe“ «été»", "„Größe“ «été»"),
        ("přećelne šěsć", "přećelne šěsć"),
    ],
)
def test_mojibake_is_repaired_and_other_text_is_not(text, repaired):
    assert without_mojibake(text) == repaired


@pytest.mark.parametrize(
    ("text", "repaired"),
    [
        ("Tom &amp; Jerry say &amp;quot;hi&#33;&amp;quot;", 'Tom & Jerry say "hi!"'),
        ("M&auml;nner&nbsp;&middot;&#10;Voices", "Männer · Voices"),
        ("He escaped &amp; ran.", "He escaped & ran."),
        ("<b>Save &amp; close</b>", None),
        ("Write &amp; for an ampersand.", None),
        ("Replace < by &lt; first.", None),
        ("Type “&nbsp;” there.", None),
        ("In HTML, &auml; is a letter.", None),
        ("AT&T; R&D; a?b=1&copy=2", None),
    ],
)
def test_stray_entities_are_decoded_and_meant_ones_are_not(text, repaired):
    assert without_entities(text, "Text")[0] == (repaired or text)
    assert without_entities("Text", text)[1] == (repaired or text)


@pytest.mark.parametrize("name", ["header.csv", "plain.txt", "flat.jsonl", "memory.tmx", "two"])
def test_mojibake_is_repaired_before_its_bytes_are_tidied_away(tmp_path, name):
    pairs = [(f"The text {row}.", text.encode().decode("latin-1")) for row, text in enumerate([PERSIAN, CHINESE])]
    assert all("\x85" in target for _, target in pairs)
    if name == "two":
        for language, lines in zip(("en", "fr"), zip(*pairs, strict=True), strict=True):
            write(tmp_path, f"two.{language}", "\n".join(lines))
    else:
        write(tmp_path, name, WRITERS[name](pairs))
    with check_corpora([str(tmp_path / name)], ("en", "fr")) as checked:
        assert [pair.target for pair in checked.pairs()] == [PERSIAN, CHINESE]


@pytest.mark.parametrize(
    ("text", "translation", "is_lost"),
    [
        ("??? ?? ???? ??.", "We are here.", True),
        ("?????AM?????", "Is the AM here?", True),
        ("Je to p?ilis daleko.", "It is too far.", True),
        ("M\ufffdnner, Gr\ufffd\ufffde", "Hommes, \ufffdt\ufffd", True),
        ("Quoi ??? Vraiment ?", "What! Really.", False),
        ("Really?????", "Echt?", False),
        ("See example.org/watch?v=1 now.", "Siehe dort.", False),
        ("Use ? or [?] for one letter.", "? oder [?] steht für ein Zeichen.", False),
        ("The sign \ufffd is shown.", "Das Zeichen \ufffd erscheint.", False),
    ],
)
def test_lost_characters_are_told_from_questions(text, translation, is_lost):
    assert has_lost_characters(text, translation) == is_lost


def test_a_side_that_was_saved_as_question_marks_stops_training(tmp_path):
    corpus = table(tmp_path / "a.tsv", [(english, "???? ?? ?????.") for _, english in PAIRS[:40]])
    with pytest.raises(InputError, match=r"most of its pairs have lost characters, first at line 1.*UTF-8"):
        write_splits([corpus], ("en", "fa"), tmp_path / "out")


def test_a_side_in_another_script_is_dropped_unless_it_is_a_name(check):
    cyrillic = str.maketrans("abcdefghijklmnopqrstuvwxyzäöüß", "абцдефгхийклмнопярстувшжызэёющ")
    pairs = [(english, german.lower().translate(cyrillic)) for german, english in PAIRS[:100]]
    pairs[10], pairs[20], pairs[30] = ("The dog.", "nan"), ("Linux 5", "Linux-5"), ("The cow.", "母牛在这里")
    assert check(pairs, languages=("en", "qaa"))[0] == {"wrong script": [11, 31]}


def test_the_best_path_is_the_best_of_all_paths(monkeypatch):
    monkeypatch.setattr(alignment, "CHANGE_COST", 2)
    costs = [0, *[alignment.SHIFT_COST] * (alignment.UNRELATED - 1), alignment.UNRELATED_COST]
    for seed in range(5):
        evidence = np.random.default_rng(seed).normal(-2, 3, (4, len(alignment.OFFSETS)))
        rows = [[*row, 0] for row in evidence.tolist()]

        def score(path, rows=rows):
            gains = sum(row[state] - costs[state] for row, state in zip(rows, path, strict=True))
            return gains - 2 * sum(before != after for before, after in pairwise([0, *path]))

        best = max(map(score, product(range(len(costs)), repeat=len(rows))))
        assert math.isclose(score(alignment.best_states(evidence).tolist()), best)


def test_stems_meet_as_in_nested_loops():
    sources, targets = word_stems(["Houses, a HOUSE", "", "我们 x"]), word_stems(["b c", "d", "e f g"])
    assert sources.sizes().tolist() == [3, 0, 3]
    partners = np.array([2, 0, -1])
    expected = [(s, t) for s in sources.kinds[sources.rows == 0] for t in targets.kinds[targets.rows == 2]]
    assert [divmod(link, 2**18) for link in meetings(sources, targets, partners)] == expected


def test_a_model_finds_single_wrong_pairs(data, checkpoint, tmp_path, check):
    run("gtrans export", data, "--path", checkpoint, "--format folder --output", tmp_path / "model")
    pairs, wrong = PAIRS[:200], [20, 70, 130]
    for row in wrong:
        source, target = pairs[row]
        alike = [other for _, other in PAIRS[200:] if abs(len(other) - len(target)) < 5]
        shared = [len(set(other.split()) & set(target.split())) for other in alike]
        pairs[row] = source, alike[shared.index(min(shared))]
    assert check(pairs)[0] == {}
    lines, result, _ = check(pairs, "--model", tmp_path / "model")
    assert lines == {"low score": [row + 1 for row in wrong]} and len(result["scores"]) == 200
    foreign = [(invented(german), english) for german, english in PAIRS[:50]]
    lines, _, printed = check(foreign, "--model", tmp_path / "model")
    assert "understands too little" in printed and "low score" not in lines


def test_the_command_reports_a_corpus_that_is_wrong_as_a_whole(tmp_path):
    result = run("gtrans check -s de -t en", [table(tmp_path / "a.tsv", swapped(PAIRS))])
    assert "a.tsv: its sides look swapped" in result.out


@pytest.mark.slow
def test_sorbian_is_not_dropped_for_looking_polish(real_data, check):
    corpus = str(real_data / "sorbian/devel.hsb-de")
    lines, result, _ = check(corpus, languages=("hsb", "de"))
    assert sum(map(len, lines.values())) < 0.005 * len(list(read_lines(real_data / "sorbian/devel.hsb-de.de.gz")))
    assert not result["flaws"]
