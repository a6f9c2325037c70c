import gzip
import shutil

import pytest
import sentencepiece
from fairseq.data import Dictionary, data_utils
from support import commands
from support.commands import words
from support.corpora import contents

from gtrans_plugin import InputError
from gtrans_plugin.cli import parse_arguments, prepare
from gtrans_plugin.corpus.seen import Seen
from gtrans_plugin.text.casing import count_casing, read_casing
from gtrans_plugin.text.subwords import MODEL_FILE


def arguments(text, destination, splits=("train", "valid", "test")):
    prefixes = [word for split in splits for word in (f"--{split}pref", text / split)]
    return ["gtrans prepare --source-lang de --target-lang en --vocab-size 450", prefixes, "--destdir", destination]


@pytest.fixture
def run(capsys):
    """Runs `gtrans prepare` in this process, and gives what it printed."""

    def run(*parts):
        capsys.readouterr()
        prepare.run(parse_arguments(words(*parts)[1:]))
        return capsys.readouterr()

    return run


@pytest.fixture
def refused(run):
    def refused(*parts):
        with pytest.raises(InputError) as error:
            run(*parts)
        return str(error.value)

    return refused


def decoded(folder, split, language, rows=slice(None)):
    dictionary = Dictionary.load(str(folder / f"dict.{language}.txt"))
    dataset = data_utils.load_indexed_dataset(str(folder / f"{split}.de-en.{language}"), dictionary)
    return [dictionary.string(dataset[index], "sentencepiece") for index in range(len(dataset))[rows]]


@pytest.fixture
def own_text(text, tmp_path):
    return shutil.copytree(text, tmp_path / "Tom's text (1)")


def prepend(path, line):
    path.write_bytes(f"{line}\n".encode() + path.read_bytes())


def test_the_folder_holds_the_text(data, text):
    assert len(Dictionary.load(str(data / "dict.de.txt"))) == 450
    for split in ("train", "valid", "test"):
        for language in ("de", "en"):
            assert decoded(data, split, language) == (text / f"{split}.{language}").read_text("utf-8").splitlines()


def test_it_writes_what_fairseq_preprocess_would(data, text, tmp_path):
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(data / MODEL_FILE))
    for language in ("de", "en"):
        lines = subwords.encode((text / f"test.{language}").read_text("utf-8").splitlines(), out_type=str)
        (tmp_path / f"test.{language}").write_text("".join(" ".join(line) + "\n" for line in lines), "utf-8")
    dictionary = ["--srcdict", data / "dict.de.txt", "--joined-dictionary"]
    commands.run(
        "fairseq-preprocess -s de -t en --testpref", tmp_path / "test", dictionary, "--destdir", tmp_path / "stock"
    )
    for name in ("test.de-en.de.bin", "test.de-en.en.idx"):
        assert (tmp_path / "stock" / name).read_bytes() == (data / name).read_bytes()


def test_compressed_windows_files_give_the_same_folder(data, own_text, tmp_path, run):
    for path in list(own_text.glob("*.de")):
        saved = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n"
        path.with_suffix(".de.gz").write_bytes(gzip.compress(saved))
        path.unlink()
    run(*arguments(own_text, tmp_path / "out"))
    assert contents(tmp_path / "out") == contents(data)


def test_empty_and_long_pairs_are_counted_and_the_test_set_keeps_its_lines(own_text, tmp_path, run):
    for split in ("train", "test"):
        for source, target in (("", f"Alone in {split}."), (f"{split} " + "Hund " * 50, f"Dogs in {split}.")):
            prepend(own_text / f"{split}.de", source)
            prepend(own_text / f"{split}.en", target)
    report = run(*arguments(own_text, tmp_path / "out"), "--max-length 40").out.splitlines()
    assert report[0].startswith("train: 4,000 pairs") and "dropped 1 empty and 1 over-long" in report[0]
    assert report[2].startswith("test: 42 pairs") and "kept 1 empty and 1 over-long" in report[2]


def test_text_that_looks_like_a_special_token_stays_text(own_text, tmp_path, run):
    line = "a <s> b </s> c <pad> d <unk> #fairseq:overwrite"
    for language in ("de", "en"):
        prepend(own_text / f"train.{language}", line)
    run(*arguments(own_text, tmp_path / "out"))
    assert decoded(tmp_path / "out", "train", "en")[0] == line


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vocab-size 50000", "--vocab-size 50000 is too large"),
        ("--vocab-size 10", "--vocab-size 10 is too small"),
        ("--max-length 2", "over --max-length 2"),
        ("--target-lang fr", "train.fr or"),
        ("--target-lang de", "are both de"),
    ],
)
def test_a_failed_run_says_why_and_leaves_the_earlier_folder_whole(data, text, tmp_path, flags, message, refused):
    folder = shutil.copytree(data, tmp_path / "out")
    assert message in refused(*arguments(text, folder), flags)
    assert contents(folder) == contents(data)


def test_uneven_files_leave_no_folder(own_text, tmp_path, refused):
    prepend(own_text / "valid.en", "One more.")
    assert "valid.de has 40 lines but" in refused(*arguments(own_text, tmp_path / "out"))
    assert not (tmp_path / "out").exists()


def test_a_split_is_never_left_beside_another_vocabulary(data, text, tmp_path, refused):
    folder = shutil.copytree(data, tmp_path / "out")
    message = refused(*arguments(text, folder, ["train", "valid"]), "--vocab-size 300")
    assert "test.de-en.de.idx was made with another vocabulary" in message
    assert contents(folder) == contents(data)


@pytest.mark.slow
def test_multi30k(real_data, tmp_path, run):
    prefix = real_data / "multi30k/raw/train"
    report = run("gtrans prepare -s de -t en --vocab-size 4000 --trainpref", prefix, "--destdir", tmp_path).out
    assert report.startswith("train: 29,000 pairs") and ", 0 unknown" in report
    english = gzip.decompress(prefix.with_suffix(".en.gz").read_bytes()).decode().splitlines()
    assert decoded(tmp_path, "train", "en", slice(-1, None)) == english[-1:]


def test_a_kept_vocabulary_serves_a_new_language(data, own_text, tmp_path, run):
    (own_text / "test.en").rename(own_text / "test.fr")
    run("gtrans prepare -s fr --vocab", data, "--trainpref", own_text / "test", "--destdir", tmp_path / "out")
    assert (tmp_path / "out/train.bin").read_bytes() == (data / "test.de-en.en.bin").read_bytes()


def test_an_earlier_runs_tokeniser_is_not_left_to_be_misread(data, text, tmp_path, run):
    run(*arguments(text, tmp_path), "--vocab-size 200 --target-vocab", data)
    assert (tmp_path / f"de.{MODEL_FILE}").exists()
    run(*arguments(text, tmp_path))
    assert contents(tmp_path) == contents(data)


def test_words_beyond_the_shortlist_are_unknown(tmp_path, run):
    (tmp_path / "train.en").write_text("the dog saw the cat\n" * 3 + "the aardvark saw\n")
    report = run("gtrans prepare -s en --words --vocab-size 8 --trainpref", tmp_path / "train", "--destdir", tmp_path)
    assert report.out.startswith("train: 4 lines, 22 tokens, 1 unknown")


@pytest.mark.parametrize("flags", ["--characters", "--vocab ."])
def test_a_flag_that_would_be_ignored_is_refused(text, tmp_path, flags, refused):
    assert "--vocab-size has no use" in refused(*arguments(text, tmp_path), flags)


def lines(path):
    return path.read_text("utf-8").splitlines()


def test_the_first_pair_is_shown_with_its_direction(text, tmp_path, run):
    shown = run("gtrans prepare -s de -t en --characters", "--trainpref", text / "train", "--destdir", tmp_path).err
    assert f"de: {lines(text / 'train.de')[0]}\n" in shown and f"en: {lines(text / 'train.en')[0]}\n" in shown


def test_a_held_out_sentence_leaves_training_on_either_side_and_in_any_form(data, own_text, tmp_path, run):
    valid, test = lines(own_text / "valid.de")[3], lines(own_text / "test.en")[5]
    for source, target in ((valid.upper(), "Other words."), ("Andere Worte.", test.replace(".", " !"))):
        prepend(own_text / "train.de", source)
        prepend(own_text / "train.en", target)
    assert "left out 2 pairs that share a sentence" in run(*arguments(own_text, tmp_path / "out")).out
    assert contents(tmp_path / "out") == contents(data)
    assert "kept 2 pairs that share" in run(*arguments(own_text, tmp_path / "kept"), "--keep-overlap").out
    assert decoded(tmp_path / "kept", "train", "de")[1] == valid.upper()
    assert valid in Seen.read(tmp_path / "kept") and valid not in Seen.read(data)


def test_a_held_out_sentence_leaves_training_within_markup_or_a_longer_line(data, own_text, tmp_path, run):
    test = lines(own_text / "test.en")
    for target in (f"<p>{test[0]}</p>", f"It rains. {max(test, key=len)}", f"Rain today {max(test, key=len)}"):
        prepend(own_text / "train.de", "Andere Worte.")
        prepend(own_text / "train.en", target)
    assert "left out 3 pairs that share a sentence" in run(*arguments(own_text, tmp_path / "out")).out
    assert contents(tmp_path / "out") == contents(data)


def test_the_data_of_another_corpus_is_replaced_only_under_overwrite(text, tmp_path, run, refused):
    command = ["gtrans prepare -s de -t en --characters --destdir", tmp_path, "--trainpref"]
    run(*command, text / "valid")
    before = contents(tmp_path)
    assert "another corpus; give --overwrite" in refused(*command, text / "test")
    assert contents(tmp_path) == before
    run(*command, text / "test", "--overwrite")
    assert decoded(tmp_path, "train", "en") == lines(text / "test.en")
    assert "train: 80 pairs" in run(*command, text / "test", "--trainpref", text / "valid").out


def test_one_pairs_test_sentence_leaves_another_pairs_training(tmp_path, run):
    texts = {"train.de-en": ("Eins.\nZwei.", "One.\nTwo."), "train.fr-en": ("Un.\nTrois.", "One.\nThree.")}
    texts |= {"test.de-en": ("Drei.", "three"), "test.fr-en": ("Quatre.", "Four.")}
    for name, sides in texts.items():
        for language, side in zip(name[-5:].split("-"), sides, strict=True):
            (tmp_path / f"{name}.{language}").write_text(side)
    splits = ["--trainpref", tmp_path / "train.{pair}", "--testpref", tmp_path / "test.{pair}"]
    report = run("gtrans prepare --lang-pairs de-en,fr-en --characters", splits, "--destdir", tmp_path / "out").out
    assert "de-en train: 2 pairs" in report and "fr-en train: 1 pairs" in report


def test_a_language_model_loses_held_out_lines_but_labels_keep_their_rows(tmp_path, run, refused):
    (tmp_path / "train.en").write_text("yes\n\nno\nmaybe\n")
    (tmp_path / "valid.en").write_text("Yes!\n\nno\n")
    command = ["gtrans prepare -s en --characters --trainpref", tmp_path / "train", "--validpref"]
    assert "train: 2 lines" in run(*command, tmp_path / "valid", "--destdir", tmp_path / "text").out
    assert "train: 4 lines" in run(*command, tmp_path / "valid", "--destdir", tmp_path / "label").out
    assert "nothing is left to train on" in refused(*command, tmp_path / "train", "--destdir", tmp_path / "none")


def test_the_record_of_a_kept_vocabulary_is_inherited(data, text, tmp_path, run):
    splits = ["--trainpref", text / "valid", "--testpref", text / "train"]
    report = run("gtrans prepare -s de -t en --vocab", data, splits, "--destdir", tmp_path).out
    assert "4,000 pairs are in the training text of the kept vocabulary's folder" in report
    seen = Seen.read(tmp_path)
    found = [lines(text / f"{split}.en")[0] in seen for split in ("train", "valid", "test")]
    assert found == [True, True, False] and seen.is_complete


def test_the_casing_of_the_training_text_is_stored_and_inherited(data, text, tmp_path, run):
    assert read_casing(data, "de") == count_casing(lines(text / "train.de"))
    (tmp_path / "new.de").write_text("".join(f"Das Zebra sieht {number}.\n" for number in range(5)))
    (tmp_path / "new.en").write_text("".join(f"The zebra {number}.\n" for number in range(5)))
    run("gtrans prepare -s de -t en --vocab", data, "--trainpref", tmp_path / "new", "--destdir", tmp_path / "out")
    assert {"Hund", "Zebra"} <= set(read_casing(tmp_path / "out", "de").words)


def test_a_checkpoint_names_its_vocabulary(data, checkpoint, text, tmp_path, run):
    run("gtrans prepare -s de -t en --vocab", checkpoint, "--trainpref", text / "test", "--destdir", tmp_path)
    assert (tmp_path / "train.de-en.en.bin").read_bytes() == (data / "test.de-en.en.bin").read_bytes()
