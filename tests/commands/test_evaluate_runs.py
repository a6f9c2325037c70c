"""`gtrans evaluate` with several runs of a system: its means, its test over seeds and sentences, and its tables."""

import json
import re
from statistics import mean, stdev

import numpy as np
import pytest
from markdown_it import MarkdownIt
from sacrebleu.metrics import BLEU, CHRF, TER
from scipy import stats
from support.commands import refused, run

from gtrans_plugin.analysis.scores import count_steps, evaluate_runs
from gtrans_plugin.analysis.significance import beyond_t, p_value
from gtrans_plugin.analysis.tables import Table
from gtrans_plugin.text.lines import read_lines

NAMES = [
    "a|b \\| *c* _d_ `e` ~~f~~",
    "<script>x</script> &amp; [g](h) ![i](j) www.example.org",
    r"\input{x} 50% #1 $y$ a&b c^^41 ~",
    '[1em] -- "q"',
    "- 1. line\nbreak \x1b[0m",
]


@pytest.fixture
def references(text):
    return list(read_lines(text / "test.en"))


def damaged(references, share, seed):
    random = np.random.default_rng(seed)
    return [" ".join("x" if random.random() < share else word for word in line.split()) for line in references]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def test_each_metric_is_the_mean_of_sacrebleus_scores(references, text, tmp_path):
    shares = {"base_1": 0.3, "mine & yours": 0.05}
    systems = {name: [damaged(references, share, seed) for seed in range(3)] for name, share in shares.items()}
    flags = ["--metrics", "bleu", "chrF", "chrf++", "TER", "--reference", text / "test.en"]
    for at, (name, runs) in enumerate(systems.items()):
        flags += ["--system", name, *(write(tmp_path / f"{at}.{seed}", lines) for seed, lines in enumerate(runs))]
    outputs = [word for form in ("json", "markdown", "latex") for word in (f"--{form}", tmp_path / form)]
    printed = run("gtrans evaluate", flags, outputs).out
    results, markdown, latex = (path.read_text() for path in outputs[1::2])

    base, mine = json.loads(results)["systems"]
    for name, metric in {"BLEU": BLEU(), "chrF": CHRF(), "chrF++": CHRF(word_order=2), "TER": TER()}.items():
        each = [metric.corpus_score(lines, [references]).score for lines in systems["mine & yours"]]
        assert [mine[name], mine[f"{name} sd"]] == [round(mean(each), 2), round(stdev(each), 2)]
        assert mine[f"{name} by run"] == [round(one, 2) for one in each]
        assert mine[f"{name} p"] < 0.01 and f"{name} p" not in base
        assert re.search(f"{mean(each):.2f} +{stdev(each):.2f}", printed) and f" {name} sd " in printed
        assert f"| {mean(each):.2f} ± {stdev(each):.2f} |" in markdown
        assert rf"& {mean(each):.2f} $\pm$ {stdev(each):.2f} &" in latex
        signature = f"{name}|{metric.get_signature()}"
        assert signature in printed and f"`{signature}`" in markdown
        assert signature.replace("|", r"\textbar{}") in latex
    assert r"mine \& yours & 3 &" in latex and r"difference from base\_1, by Welch" in markdown


def test_ter_takes_several_references_with_gaps(references):
    lines, second = damaged(references, 0.3, 0), ["", *damaged(references, 0.3, 0)[1:20], *references[20:]]
    steps = []
    results = evaluate_runs(
        {"a": [lines]}, references, more_references=[second], metrics=["TER"], progress=steps.append
    )
    expected = TER().corpus_score(lines, [references, [line or None for line in second]]).score
    assert results["systems"][0]["TER"] == round(expected, 2) and list(results["signatures"]) == ["TER"]
    assert sum(steps) == count_steps(1, len(lines), 1, ["TER"])


def test_one_run_is_not_tested_against_several(references, text, tmp_path):
    one, *several = (write(tmp_path / str(seed), damaged(references, 0.2, seed)) for seed in range(3))
    table = run("gtrans evaluate", one, "--reference", text / "test.en", "--markdown - --system mine", several).out
    assert table.startswith("| System | Runs | BLEU | chrF |\n") and "one run is not tested" in table


@pytest.mark.parametrize("freedom", [1, 1.3, 2, 3.7, 40, 10_000])
def test_students_tails_are_scipys(freedom):
    for t in (0, 0.5, -2, 4, 30):
        assert beyond_t(t, freedom) == pytest.approx(2 * stats.t.sf(abs(t), freedom), abs=1e-5)


def test_without_chance_in_the_sentences_the_test_is_welchs():
    first, other = [30.1, 31.0, 30.4], [31.2, 32.9, 31.5, 32.0]
    found = p_value(np.tile(first, (50, 1)), np.tile(other, (50, 1)))
    assert found == pytest.approx(stats.ttest_ind(first, other, equal_var=False).pvalue, abs=1e-5)
    assert p_value(np.ones((9, 2)), np.ones((9, 2))) == 1


@pytest.mark.parametrize(("of_seeds", "of_sentences"), [(0.3, 0), (0, 3), (0.1, 1)])
def test_equal_systems_seldom_differ_whichever_chance_is_larger(of_seeds, of_sentences):
    """A generated run's score is a mean over 100 sentences. Each system has its own luck with each sentence."""
    random = np.random.default_rng(0)
    weights = np.vstack([np.ones(100), random.multinomial(100, [0.01] * 100, 300)]) / 100

    def system(gain=0):
        by_sentence = random.normal(0, 1, (100, 3)) + random.normal(0, of_sentences, (100, 1))
        return weights @ (by_sentence + random.normal(gain, of_seeds, 3))

    assert 0.02 < mean(p_value(system(), system()) < 0.05 for _ in range(300)) < 0.09
    assert mean(p_value(system(), system(gain=2)) < 0.05 for _ in range(20)) > 0.9


def test_names_stay_text_in_markdown():
    table = Table(["System", "BLEU"], [[name, "1"] for name in NAMES], [*NAMES, "1. a", "+ b", "# c", "    d"])
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(table.markdown())
    texts = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for parts in texts for part in parts} == {"text"}
    shown = [name.replace("\n", "[U+000A]").replace("\x1b", "[U+001B]") for name in NAMES]
    cells = ["System", "BLEU", *(cell for name in shown for cell in (name, "1"))]
    assert [parts[0].content for parts in texts] == [*cells, *shown, "1. a", "+ b", "# c", "d"]


def test_names_stay_text_in_latex():
    rows = Table(["System", "BLEU"], [[name, "1"] for name in NAMES[2:]]).latex().splitlines()[6:9]
    assert rows == [
        r"\textbackslash{}input\{x\} 50\% \#1 \$y\$ a\&b "
        r"c\textasciicircum{}\textasciicircum{}41 \textasciitilde{} & 1 \\",
        r"{[}1em{]} -{}- \texttt{\char34}q\texttt{\char34} & 1 \\",
        r"- 1. line{[}U+000A{]}break {[}U+001B{]}{[}0m & 1 \\",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give a file of hypotheses"),
        ("--system {0}", "has no file after it"),
        ("--system a {0} --system a {0}", "'a' is given twice"),
        ("--system a {0} {0}", "has one file twice"),
        ("--system a {0} --latex {0}", "is also an input"),
        ("--system a {0} --latex - --json -", "cannot both go to standard output"),
    ],
)
def test_mistakes_are_refused(text, tmp_path, references, flags, message):
    file = write(tmp_path / "run", references)
    assert message in refused("gtrans evaluate --reference", text / "test.en", flags.format(file))
    assert list(read_lines(file)) == references
