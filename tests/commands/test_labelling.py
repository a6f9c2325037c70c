"""BART as a tagger and as a classifier, from `fairseq-train` to `gtrans label`."""

import math
import runpy
import shutil

import pytest
import torch
from fairseq import utils
from support.commands import ROOT, USER_DIR, refused, run
from support.exporting import gtrans
from torch.testing import assert_close

from gtrans_plugin import InputError, Labeller, Translator
from gtrans_plugin.criterions import TokenClassificationCriterion
from gtrans_plugin.loading.models import load_model
from gtrans_plugin.text.conll import read_conll
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.text.spans import words_and_marks

pytestmark = pytest.mark.slow

ANIMALS = {"dog", "cat", "bird", "horse", "cow", "mouse", "sheep", "goat", "pig"}


def tag(word):
    return "B-animal" if word in ANIMALS else "B-$" if word == "." else "O"


def has_animal(line):
    return "animal" if ANIMALS & set(words_and_marks(line)) else "none"


def conll(lines):
    return "".join("".join(f"{word}\t{tag(word)}\n" for word in words_and_marks(line)) + "\n" for line in lines)


def fine_tune(data, save_dir, start, *flags, command=run):
    schedule = "--optimizer fused_adam --lr 4e-3 --max-tokens 600 --num-workers 0 --distributed-world-size 1"
    model = ["--save-dir", save_dir, "--finetune-from-model", start]
    return command("fairseq-train", data, USER_DIR, model, schedule, "--log-format json", *flags)


def tagging(english):
    return ["--task", "token_classification", "--criterion", "token_classification", "--vocab", english]


@pytest.fixture(scope="session")
def tagger(once, text, english, bart):
    def build(folder):
        folder.mkdir()
        for split in ("train", "valid", "test"):
            (folder / f"{split}.conll").write_text(conll(read_lines(text / f"{split}.en")))
        fine_tune(folder, folder, bart, tagging(english), "--max-update 150")
        gtrans("export", english, "--path", folder / "checkpoint_last.pt", "--format folder --output", folder / "m")

    return once("tagger", build)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@torch.no_grad()
def test_the_loss_is_of_the_state_that_has_read_each_word(tagger, english, device):
    loaded = load_model(english, [tagger / "checkpoint_last.pt"])
    model, task = loaded.model, loaded.task
    model.to(device).eval()
    task.cfg.data = str(tagger)
    sentences = [["the", "dogged", "cat", "."], ["Zebras", "dog"]]
    (tagger / f"few-{device}.conll").write_text(conll(map(" ".join, sentences)))
    task.load_dataset(f"few-{device}")
    dataset, codec, expected = task.dataset(f"few-{device}"), Labeller(tagger / "m")._codec, 0
    for words in sentences:
        tokens = torch.tensor([0, *codec.encode([" ".join(words)])[0]], device=device)
        assert len(tokens) > len(words) + 2
        for count, word in enumerate(words, start=1):
            read = [2, 0, *codec.encode([" ".join(words[:count])])[0][:-1]]
            states, _ = model.decoder(tokens.new_tensor([read]), model.encoder(tokens[None]), features_only=True)
            logits = model.classification_heads["token_classification_head"](states[0, -1])
            expected -= logits.log_softmax(dim=0)[["B-$", "B-animal", "O"].index(tag(word))]
    batch = utils.apply_to_sample(lambda tensor: tensor.to(device), dataset.collater([dataset[0], dataset[1]]))
    loss, size, _ = TokenClassificationCriterion(task)(model, batch)
    assert_close(loss, expected, atol=1e-4, rtol=1e-4)
    assert size == 6


def test_raw_text_spaced_words_and_conll_get_the_learned_labels(tagger, text, english):
    expected = (tagger / "test.conll").read_text()
    spaced = "".join(f"{' '.join(one.words)}\n" for one in read_conll(tagger / "test.conll"))
    assert run("gtrans label", tagger / "m", "--input", text / "test.en").out == expected
    assert run("gtrans label", tagger / "m", "--input-format words", stdin=spaced.encode()).out == expected
    unexported = [english, "--path", tagger / "checkpoint_last.pt"]
    assert run("gtrans label", unexported, "--input-format conll --input", tagger / "test.conll").out == expected


@pytest.mark.filterwarnings("error::UserWarning")
def test_every_word_gets_one_label_whatever_its_tokens(tagger):
    labeller, sentences = Labeller(tagger / "m"), [["", "\ufeff", "東京", "the", "dog"], [], ["\u00a0"]]
    found = labeller.label_words(sentences)
    assert list(map(len, found)) == [5, 0, 1] and found[0][-1] == "B-animal"
    with pytest.raises(InputError, match="a sentence must be a list of str"):
        labeller.label_words(["the dog"])
    with pytest.raises(InputError, match="call label_words"):
        labeller.label_sentences(["the dog"])


def test_a_long_sentence_is_named_and_nothing_is_written(tagger, tmp_path):
    message = refused("gtrans label", tagger / "m", "--output", tmp_path / "out", stdin=b"a\n\n" + b"dog " * 1100)
    assert "standard input, line 3: " in message and "limit of 1,024" in message and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("name", "added", "message"),
    [
        ("valid", "dog\tB-animl\n", "line {line}: the training set has no label 'B-animl'; did you mean B-animal?"),
        ("valid", "dog\tO\n" * 1100, "valid.conll, line {line}: the sentence has"),
        ("train", "dog\tB-new\n", "differ in the labels B-new"),
    ],
    ids=["unknown label", "too long", "resumed with other labels"],
)
def test_training_names_what_is_wrong(tagger, english, bart, tmp_path, name, added, message):
    folder = shutil.copytree(tagger, tmp_path / "run")
    before = (folder / f"{name}.conll").read_text()
    (folder / f"{name}.conll").write_text(before + added)
    said = fine_tune(folder, folder, bart, tagging(english), "--max-update 151", command=refused)
    assert message.format(line=before.count("\n") + 1) in said


def test_a_model_of_another_kind_is_refused(tagger, data, checkpoint):
    with pytest.raises(InputError, match="use `gtrans label`"):
        Translator(tagger / "m")
    with pytest.raises(InputError, match="a translation model, so it gives no labels"):
        Labeller(data, checkpoint)


def test_a_classifier_gives_its_labels_by_name_as_fairseq_validates_them(text, english, bart, tmp_path):
    for split in ("train", "valid"):
        lines = list(read_lines(text / f"{split}.en"))
        (tmp_path / f"{split}.en").write_text("".join(f"{line}\n" for line in lines))
        (tmp_path / f"{split}.label").write_text("".join(f"{has_animal(line)}\n" for line in lines))
    splits, data = ["--trainpref", tmp_path / "train", "--validpref", tmp_path / "valid"], tmp_path / "data"
    gtrans("prepare -s en --vocab", english, splits, "--destdir", data / "input0")
    gtrans("prepare -s label --words --vocab-size 6", splits, "--destdir", data / "label")
    flags = "--task sentence_prediction --criterion sentence_prediction --num-classes 2 --init-token 0"
    result = fine_tune(data, tmp_path, bart, flags, "--add-prev-output-tokens --max-update 100")
    gtrans("export", data, "--path", tmp_path / "checkpoint_last.pt", "--format folder --output", tmp_path / "m")
    unexported = Labeller(data, tmp_path / "checkpoint_last.pt").label_sentences(lines)
    shutil.rmtree(data)

    blank, *found = run("gtrans label", tmp_path / "m", stdin="\n".join(["", *lines]).encode()).out.splitlines()
    accuracy = 100 * sum(label == has_animal(line) for label, line in zip(found, lines, strict=True)) / len(lines)
    assert blank == "" and found == unexported and set(found) == {"animal", "none"}
    assert accuracy == float(result.logged("valid")[-1]["valid_accuracy"]) > 90


@pytest.mark.parametrize(
    ("kind", "library", "files", "expected"),
    [
        (
            "entities",
            "seqeval",
            ["a B-x\nb O\nc B-y\n", "a B-x\nb I-x\nc B-y\n", "c B-y\nc B-y\nc O\n"],
            [[50, 50, 50], [200 / 3, 100, 50]],
        ),
        ("classes", "sklearn", ["1\n1\n1\n0\n", "1\n1\n0\n0\n", "0\n1\n1\n"], [[2 / math.sqrt(12), 75], [0, 50]]),
        (
            "summaries",
            "rouge_score",
            ["Dogs run fast.\n", "dogs running home\n", '{"source": ["Home.", "Dogs."]}\n'],
            [[200 / 3, 50, 200 / 3], [50, 0, 50]],
        ),
    ],
)
def test_the_scores_and_their_baselines(tmp_path, kind, library, files, expected):
    pytest.importorskip(library)
    paths = [tmp_path / str(number) for number in range(3)]
    for path, content in zip(paths, files, strict=True):
        path.write_text(content)
    scores = runpy.run_path(str(ROOT / "examples/bart_score.py"))[kind](*paths)
    assert [list(one.values()) for one in scores.values()] == [pytest.approx(row) for row in expected]
