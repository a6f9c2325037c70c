"""Several pairs through `gtrans prepare`, fairseq's multilingual task and `gtrans translate`."""

import json
import shutil

import pytest
from fairseq import options, tasks
from sacrebleu import corpus_bleu
from support.commands import GTRANS, USER_DIR, generate, refused, run, train, words

from gtrans_plugin import Translator
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow

PAIRS = "--lang-pairs de-en,de-up,en-de"
TASK = f"--task translation_multi_simple_epoch {PAIRS}"


@pytest.fixture(scope="session")
def folder(once, text):
    """A third language, `up`, is English in capitals."""

    def build(folder):
        shutil.copytree(text, folder)
        for path in folder.glob("*.en"):
            path.with_suffix(".up").write_text(path.read_text("utf-8").upper(), "utf-8")
        prefixes = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", folder / split)]
        run("gtrans prepare --vocab-size 600", PAIRS, prefixes, "--destdir", folder)
        train(folder, folder / "run", TASK, GTRANS, "--encoder-langtok tgt --max-epoch 2")

    return once("multilingual-run", build)


@pytest.mark.parametrize(("source", "target"), [("de", "en"), ("de", "up"), ("en", "de")])
def test_it_writes_the_language_asked_for(folder, source, target):
    checkpoint = folder / "run/checkpoint_last.pt"
    command = ["gtrans translate", folder, "--path", checkpoint, "--no-checks"]  # they would mend this model's loops
    lines = run(*command, "-t", target, "--input", folder / f"test.{source}")
    flags = f"-s {source} -t {target} --remove-bpe sentencepiece"  # the task and its tags are the checkpoint's
    assert lines.out.splitlines() == generate(folder, checkpoint, flags).last_fields("D")
    scores = {
        language: corpus_bleu(lines.out.splitlines(), [list(read_lines(folder / f"test.{language}"))]).score
        for language in ("de", "en", "up")
    }
    assert scores.pop(target) > 10 > 2 > max(scores.values())


def test_a_missing_or_unknown_language_lists_the_choices(folder, data, checkpoint):
    for flags in ("", "--target-lang fr"):
        assert "one of de, en, up" in refused(
            "gtrans translate", folder, "--path", folder / "run/checkpoint_last.pt", flags
        )
    assert "translates de to en" in refused("gtrans translate", data, "--path", checkpoint, "--target-lang fr")


def test_the_papers_tags_on_both_sides(folder, tmp_path):
    train(folder, tmp_path, TASK, GTRANS, "--encoder-langtok src --decoder-langtok --max-update 250")
    checkpoint = tmp_path / "checkpoint_last.pt"
    assert "give --source-lang" in refused("gtrans translate", folder, "--path", checkpoint, "-t up")
    translation = Translator(folder, checkpoint, source_lang="de", target_lang="up").translate("Der Hund schläft.")
    assert translation.isupper() and "_" not in translation
    decode = ["fairseq-generate", folder, USER_DIR, "--path", checkpoint, "--max-len-b 30 --num-workers 0"]
    lines = run(*decode, "-s de -t up --remove-bpe sentencepiece").last_fields("D")
    assert len(lines) == 40 and all(line.isupper() and "_" not in line for line in lines)
    tagged = run(*decode, "-s de -t up --keep-inference-langtok --beam 1").last_fields("H")
    assert {line.split()[0] for line in tagged} == {"__up__"}
    assert "give --target-lang, one of de, en, up" in refused(*decode)
    assert "was trained with --encoder-langtok src" in refused(*decode, "-s de -t up --encoder-langtok tgt")
    assert train(folder, tmp_path, "--max-update 251").logged("valid")[-1]["valid_num_updates"] == "251"


def test_a_fine_tuning_has_the_checkpoints_tags_unless_it_is_given_others(folder, tmp_path):
    start = [folder, "--save-dir", tmp_path, "--finetune-from-model", folder / "run/checkpoint_last.pt"]
    for flags, tags in (("", ("tgt", None)), ("--encoder-langtok src --decoder-langtok", ("src", "tgt"))):
        task = tasks.setup_task(options.parse_args_and_arch(options.get_training_parser(), words(*start, flags)))
        assert (task.args.langtoks["main"], task.args.left_pad_source, task.langs) == (tags, True, ["de", "en", "up"])


def test_each_pair_may_have_files_of_its_own(folder, tmp_path):
    for pair in ("de-en", "up-de"):
        for language in pair.split("-"):
            shutil.copy(folder / f"test.{language}", tmp_path / f"opus.{pair}.{language}")
    report = run(
        "gtrans prepare --vocab-size 200", PAIRS, "--trainpref", tmp_path / "opus.{pair}", "--destdir", tmp_path
    )
    assert [line[:21] for line in report.out.splitlines()[:-1]] == ["de-en train: 40 pairs", "de-up train: 40 pairs"]


def test_empty_and_over_long_lines(folder, tmp_path):
    for language in ("de", "en", "up"):
        (tmp_path / f"messy.{language}").write_text("\n" + "Der Hund " * 600 + "\nDer Hund.\n")
    run(
        "gtrans prepare --keep-overlap --vocab",
        folder,
        PAIRS,
        "--trainpref",
        tmp_path / "messy",
        "--testpref",
        tmp_path / "messy",
        "--destdir",
        tmp_path,
    )
    checkpoint, flags = folder / "run/checkpoint_last.pt", "-t en --max-len-b 5"
    stock = generate(tmp_path, checkpoint, TASK, "--encoder-langtok tgt -s de --remove-bpe sentencepiece", flags)
    ours = run("gtrans translate", tmp_path, "--path", checkpoint, flags, "--no-checks --input", tmp_path / "messy.de")
    assert ours.out.splitlines()[::2] == stock.last_fields("D")[::2]
    for lines in (ours.out.splitlines(), stock.last_fields("D")):
        assert [bool(line) for line in lines] == [False, True, True]
    assert "line 2 has" in stock.out + stock.err


@pytest.mark.parametrize(
    "tags", ["", "--decoder-langtok --ignore-prefix-size 1", "--decoder-langtok --lang-tok-replacing-bos-eos"]
)
def test_eval_bleu_scores_every_direction_as_it_is_translated(folder, tmp_path, tags):
    search = {"beam": 1, "max_len_a": 0, "max_len_b": 12}
    flags = ["--eval-bleu --best-checkpoint-metric bleu --max-update 2 --eval-bleu-args", [json.dumps(search)]]
    start = ["--encoder-langtok tgt --finetune-from-model", folder / "run/checkpoint_last.pt"]
    (logged,) = train(folder, tmp_path, *flags, *start, tags).logged("valid")
    translations, references = [], []
    for source, target in (pair.split("-") for pair in PAIRS.split()[1].split(",")):
        translator = Translator(folder, tmp_path / "checkpoint_best.pt", target_lang=target, checks=False, **search)
        translations += translator.translate(read_lines(folder / f"valid.{source}"))
        references += read_lines(folder / f"valid.{target}")
    assert float(logged["valid_bleu"]) == round(corpus_bleu(translations, [references]).score, 2) > 0
