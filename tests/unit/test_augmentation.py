"""The pairs of `--task augmented_translation`: they stay translations, and batches keep their size."""

import json
import re
import string
from collections import Counter
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest
from fairseq.data import Dictionary
from fairseq.tasks import FairseqTask

from gtrans_plugin.corpus.options import PrepareOptions
from gtrans_plugin.corpus.prepare import prepare_corpora
from gtrans_plugin.errors import InputError
from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.tasks.augmented import AugmentedTranslationConfig, AugmentedTranslationTask
from gtrans_plugin.tasks.augmented_pairs import REVERSED
from gtrans_plugin.text.codec import Codec
from gtrans_plugin.text.lexicon import Lexicon
from gtrans_plugin.text.splitting import Splitter
from gtrans_plugin.text.subwords import learn_subwords
from gtrans_plugin.text.tokenizers import load_tokenizer
from gtrans_plugin.text.variations import in_capitals, with_copied_text, with_typos, without_end_marks

MAX_TOKENS = 400
RUN = {"seed": 1, "max_epoch": 0, "max_update": 100, "stop_time_hours": 0, "required_seq_len_multiple": 1}
BASE = AugmentedTranslationConfig(source_lang="de", target_lang="en", train_subset="train", dataset_impl=None, **RUN)
EVERYTHING = {"subword_sampling": 0.2, "both_directions": 0.5, "typo_share": 0.2, "unpunctuated_share": 0.1}


def task_on(data, **options):
    task = AugmentedTranslationTask.setup_task(replace(BASE, data=str(data), **options))
    task.load_dataset("train")
    return task


def batches_of(task, epoch=1, limit=1024):
    settings = {"max_tokens": MAX_TOKENS, "max_positions": (limit, limit), "ignore_invalid_inputs": True}
    return task.get_batch_iterator(task.dataset("train"), epoch=epoch, update_epoch_batch_itr=False, **settings)


def some_batches(task, **settings):
    batches = batches_of(task, **settings)
    return [batches.collate_fn([batches.dataset[index] for index in batch]) for batch in batches.frozen_batches[::5]]


def rows(batch):
    for index, *sides in zip(batch["id"].tolist(), batch["net_input"]["src_tokens"], batch["target"], strict=True):
        yield index, *(side[side != 1].tolist() for side in sides)


def stored(task, index):
    return task.dataset("train").src[index].tolist(), task.dataset("train").tgt[index].tolist()


def test_sampling_keeps_the_text_and_adds_its_share_of_subwords(data):
    task, codec, lengths = task_on(data, subword_sampling=0.25), load_codec(data, "de"), Counter()
    for batch in some_batches(task):
        assert batch["net_input"]["src_lengths"].float().mean() > 0.85 * batch["net_input"]["src_tokens"].size(1)
        for index, *sides in rows(batch):
            for new, old in zip(sides, stored(task, index), strict=True):
                assert codec.decode(new) == codec.decode(old) and new[-1] == 2
                lengths.update(new=len(new) - 1, old=len(old) - 1)
    assert lengths["new"] / lengths["old"] == pytest.approx(1.25, abs=0.02)
    task = task_on(data, subword_sampling=0.25, sample_source_only=True)
    pairs = [(sides, stored(task, index)) for index, *sides in rows(some_batches(task)[-1])]
    assert all(new[1] == old[1] for new, old in pairs) and any(new[0] != old[0] for new, old in pairs)


def test_the_seed_and_the_epoch_decide_each_pair(data):
    def drawn(epoch, **options):
        pairs = batches_of(task_on(data, **EVERYTHING, **options), epoch).dataset
        return [pairs[index]["source"].tolist() for index in range(40)]

    first = drawn(2)
    assert first == drawn(2)
    for other in (drawn(3), drawn(2, seed=5)):
        assert sum(one != two for one, two in zip(first, other, strict=True)) > 30


def test_batches_keep_their_limits_and_no_pair_is_lost(data):
    task = task_on(data, **EVERYTHING)
    limit = int(task.dataset("train").sizes.max())
    assert sum(map(len, batches_of(task, limit=limit).frozen_batches)) == len(task.dataset("train"))
    batches = some_batches(task, limit=limit)
    for batch in (*batches, *(batch[REVERSED] for batch in batches if REVERSED in batch)):
        for tokens in (batch["target"], batch["net_input"]["src_tokens"]):
            assert tokens.numel() <= MAX_TOKENS and tokens.size(1) <= limit


def test_variations_come_in_their_shares_and_typos_are_never_taught(data):
    task, codec, seen = task_on(data, **EVERYTHING), load_codec(data, "de"), Counter()
    for batch in some_batches(task):
        for form, order in ((batch, 1), *([(batch[REVERSED], -1)] if REVERSED in batch else [])):
            for index, *sides in rows(form):
                (source, target), old = map(codec.decode, sides), list(map(codec.decode, stored(task, index)))[::order]
                assert target in (old[1], old[1][:-1])
                seen.update(all=1, reversed=order < 0, cut=target != old[1], typo=source not in (old[0], old[0][:-1]))
    assert seen["typo"] / seen["all"] == pytest.approx(0.2, abs=0.05)
    assert seen["cut"] / seen["all"] == pytest.approx(0.1, abs=0.04)
    assert 0.2 < seen["reversed"] / seen["all"] < 0.45  # half of the batches have both forms


def test_what_the_vocabulary_cannot_spell_stays_as_it_was(data):
    task = task_on(data, capitals_share=0.5, copy_share=0.5)  # the generated corpus has no digits, and few capitals
    assert not any(3 in side for batch in some_batches(task) for _, *sides in rows(batch) for side in sides)


def test_a_pair_that_grows_gets_room_among_longer_ones(text, tmp_path):
    for language in ("de", "en"):
        lines = (text / f"train.{language}").read_text("utf-8").splitlines()[:1000]
        lines[0] = f"{string.ascii_letters} {string.digits} ÄÖÜ (-:)"
        (tmp_path / f"train.{language}").write_text("\n".join(lines) + "\n", "utf-8")
    prefixes = {"train": str(tmp_path / "train"), "valid": str(text / "valid")}
    prepare_corpora([("de", "en")], prefixes, tmp_path / "data", PrepareOptions(vocab_size=300, workers=1))
    task, seen = task_on(tmp_path / "data", capitals_share=0.3, copy_share=0.3), Counter()
    codec = load_codec(tmp_path / "data", "de")
    for batch in some_batches(task):
        assert max(batch["target"].numel(), batch["net_input"]["src_tokens"].numel()) <= MAX_TOKENS
        for index, *sides in rows(batch):
            new, old = (" ".join(map(codec.decode, pair)) for pair in (sides, stored(task, index)))
            seen.update(all=1, capitals=new == old.upper(), copied=new not in (old, old.upper()))
    assert [seen[kind] / seen["all"] for kind in ("capitals", "copied")] == pytest.approx([0.3, 0.3], abs=0.1)


def test_validation_on_the_training_set_reads_it_unaltered(data):
    task = task_on(data, **EVERYTHING)
    batches_of(task)
    batch = task.get_batch_iterator(task.dataset("train"), max_tokens=MAX_TOKENS).first_batch
    assert REVERSED not in batch and all(tuple(sides) == stored(task, index) for index, *sides in rows(batch))


@pytest.mark.parametrize("limit", ["max_update", "max_epoch", "stop_time_hours"])
def test_the_wanted_direction_is_left_alone_at_the_share_of_any_limit(data, monkeypatch, limit):
    monkeypatch.setattr(FairseqTask, "train_step", lambda task, batch, *_: batch)
    task = task_on(data, both_directions=0.3, **{"max_update": 0, limit: 10 if limit == "max_update" else 1})
    chosen = []
    for step in range(10):
        task.seconds = 360 * step
        task._batches = type("Batches", (SimpleNamespace,), {"__len__": lambda _: 10})(
            epoch=1, iterations_in_epoch=step + 1
        )
        chosen.append(task.train_step({"way": "on", REVERSED: {"way": "back"}}, None, None, None, step))
    assert chosen == [{"way": "back"}] * 3 + [{"way": "on"}] * 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subword_sampling": 1.5}, "--subword-sampling must be at least 0 and below 1"),
        ({"typo_share": 0.6, "copy_share": 0.6}, "add up to more than 1"),
        ({"sample_source_only": True}, "no use without"),
        ({"both_directions": 0.5, "max_update": 0}, "give --max-update"),
        ({"load_alignments": True}, "--load-alignments does not suit"),
    ],
)
def test_mistakes(data, options, message):
    with pytest.raises(InputError, match=message):
        task_on(data, **options)


def test_a_folder_without_a_tokeniser_can_only_be_reversed(data, tmp_path):
    for path in (*data.glob("dict.*"), *data.glob("train.*")):
        (tmp_path / path.name).symlink_to(path)
    assert any(REVERSED in batch for batch in some_batches(task_on(tmp_path, both_directions=0.5)))
    with pytest.raises(InputError, match="--typo-share needs the tokeniser"):
        batches_of(task_on(tmp_path, typo_share=0.1))


def test_a_model_that_is_tied_to_one_direction_is_not_reversed(data, tmp_path, monkeypatch):
    tagged = SimpleNamespace(config=SimpleNamespace(source_prefix="", target_prefix="</s> {target}"))
    monkeypatch.setattr(FairseqTask, "build_model", lambda *_: tagged)
    with pytest.raises(InputError, match="tags"):
        task_on(data, both_directions=0.5).build_model(None)
    for path in data.iterdir():
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "en.sentencepiece.bpe.model").write_bytes(learn_subwords(iter(["a dog"]), 10, 1.0, 1))
    with pytest.raises(InputError, match="one tokeniser"):
        task_on(tmp_path, both_directions=0.5)


def test_the_subwords_of_other_tokenisers_split(released, tmp_path):
    pytest.importorskip("subword_nmt")
    (tmp_path / "bpecodes").write_text("#version: 0.2\na b\nab c</w>\n")
    (tmp_path / "dict.txt").write_text("abc 1\nab@@ 1\nc 1\na@@ 1\nb@@ 1\nab 1\n")
    dictionary = Dictionary.load(str(tmp_path / "dict.txt"))
    splitter = Splitter(Codec(load_tokenizer(tmp_path, None), dictionary))
    assert dictionary.string(splitter.split([4, 9, 2], 5, Random(0))) == "a@@ b@@ c ab"
    codec = load_codec(released / "data", "de")
    (ids,) = codec.encode(["Der Hund sieht die Katze."])
    split = Splitter(codec).split(ids, 4, Random(0))
    assert len(split) == len(ids) + 4 and codec.decode(split) == codec.decode(ids)


def test_bytes_split_by_their_spelling_and_not_by_their_numbers(tmp_path):
    pytest.importorskip("tokenizers")
    symbols = ["a", "b", "ab", *"cdefghijk", "l", "abl"]
    (tmp_path / "vocab.json").write_text(json.dumps({symbol: index for index, symbol in enumerate(symbols)}))
    (tmp_path / "merges.txt").write_text("#version: 0.2\na b\nab l\n")
    (tmp_path / "dict.txt").write_text("".join(f"{index} 1\n" for index in range(len(symbols))))
    codec = load_codec(tmp_path, None)
    split = Splitter(codec).split(codec.encode(["abl"])[0], 9, Random(0))
    assert [codec.decode([index]) for index in split[:-1]] == ["a", "b", "l"]


def outcomes(variation, *pair, languages=("de", "en")):
    lexicons = [Lexicon(None, language, None) for language in languages]
    return {variation(pair, lexicons, Random(seed)) for seed in range(60)}


def test_capitals_follow_the_language():
    assert outcomes(in_capitals, "Bir şey ⟦1⟧", "It is ⟦1⟧", languages=("tr", "en")) == {("BİR ŞEY ⟦1⟧", "IT IS ⟦1⟧")}
    assert outcomes(in_capitals, "这是一只狗 a", "A dog") == {("这是一只狗 a", "A dog")}


def test_a_typo_spares_names_and_numbers():
    found = outcomes(with_typos, "Merkels Hund ist 2019 da.", "Merkel's dog is here in 2019.")
    assert len(found) > 5 and {target for _, target in found} == {"Merkel's dog is here in 2019."}
    assert all(re.fullmatch(r"Merkels H(?!und )[und]{2,4} ist 2019 da\.", source) for source, _ in found)


@pytest.mark.parametrize(
    ("pair", "expected"),
    [
        (("Ça va ?", "好吗\uff1f"), ("Ça va", "好吗")),
        (("Ja.", "Yes"), None),
        (("Ja...", "Yes..."), None),
        (("¿Sí?", "Yes?"), None),
        ((".", "."), None),
    ],
)
def test_end_marks_go_from_both_sides_or_from_neither(pair, expected):
    assert outcomes(without_end_marks, *pair) == {expected or pair}


def test_copied_text_is_the_same_on_both_sides():
    found = outcomes(with_copied_text, "Dort sah Anna 25 Hunde.", "There Anna saw 25 dogs.")
    parts = [re.fullmatch(r"Dort sah (\w+) (\d5) Hunde\.There \1 saw \2 dogs\.", "".join(pair)) for pair in found]
    assert all(parts) and len({part[1] for part in parts}) > 5 and len({part[2] for part in parts}) > 3
    for pair in outcomes(with_copied_text, "Собака спит.", "A dog sleeps."):  # a name would be transliterated
        code = r"([A-Z]*-?\d+)"
        forms = rf"{code}: Собака спит\.\1: A dog sleeps\.|Собака спит \({code}\)\.A dog sleeps \(\2\)\."
        assert re.fullmatch(forms, "".join(pair))
