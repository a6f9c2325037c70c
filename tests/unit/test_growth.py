"""A starting model of any family gains characters, subwords and tags, and keeps what it knows."""

import io
from collections import Counter
from itertools import pairwise

import pytest
import sentencepiece
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.published import import_transformers, save

from gtrans_plugin import InputError, Scorer
from gtrans_plugin.export.folder import export_folder
from gtrans_plugin.importers.subwords import Subwords, merges_of
from gtrans_plugin.store.checkpoint import read_checkpoint
from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.text.extending import LEAST_USES, Extension, continued_merges
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.text.tags import tag_like
from gtrans_plugin.text.tokenizers import SentencePiece
from gtrans_plugin.training.finetuning import StartingModel
from gtrans_plugin.training.growth import grow
from gtrans_plugin.training.published import folder_of, import_if_published

PAIR = ["The dog sees a cat."], ["Der Hund sieht eine Katze."]
SORBIAN = ["Pos widźi kóčku.", "Kóčka widźi psa."] * LEAST_USES


def grown_from(model, languages, sources, targets, output, like=None):
    files = [output.with_name(side) for side in ("sources", "targets")]
    for path, lines in zip(files, (sources, targets), strict=True):
        path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return grow(StartingModel(model, languages, like), files, output)


@pytest.mark.parametrize("name", ["gtrans", "admin", "bytenet", "gru", "bart_translation"])
def test_new_characters_can_be_written_and_old_text_scores_as_before(name, released, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    export_folder(released / "data", released / f"{name}.pt", old)
    assert not grown_from(old, ("de", "en"), *PAIR[::-1], new).is_written and not new.exists()
    assert grown_from(old, ("de", "en"), ["Der Ω"], ["€😀"], new).characters == ["Ω", "€", "😀"]

    before, after = (load_codec(folder, "en") for folder in (old, new))
    assert after.decode(after.encode(["The Ωs 😀€"])[0]) == "The Ωs 😀€"
    assert after.encode(PAIR[0]) == before.encode(PAIR[0])
    assert Scorer(new).log_probs(*PAIR) == pytest.approx(Scorer(old).log_probs(*PAIR), rel=0.01)


def test_a_new_language_gets_subwords_that_start_from_their_pieces(released, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    export_folder(released / "data", released / "gtrans.pt", old)
    grown = grown_from(old, ("hsb", "en"), SORBIAN, PAIR[0], new, like="de")
    before, after = load_codec(old, "de"), load_codec(new, "hsb")
    size = len(before.dictionary)
    assert after.dictionary.symbols[:size] == before.dictionary.symbols and len(after.dictionary) == size + grown.rows
    assert {"č", "ź"} <= set(grown.characters) and after.encode(PAIR[0]) == before.encode(PAIR[0])
    (ids,) = after.encode(SORBIAN[:1])
    assert [after.dictionary[one] for one in ids] == ["▁Pos", "▁widźi", "▁kóčku", ".", "</s>"]

    rows, longer = (read_checkpoint(one / "model.pt")["model"]["decoder.embed_tokens.weight"] for one in (old, new))
    assert torch.equal(longer[:size], rows)
    torch.testing.assert_close(
        longer[after.dictionary.index("č")], (rows.mean(0) + rows[before.dictionary.index("c")]) / 2
    )
    (pieces,) = after.encode(["psa"])
    torch.testing.assert_close(longer[pieces[0]], rows[before.encode(["psa"])[0][:-1]].mean(0))
    assert Scorer(new, source_lang="hsb").log_probs(PAIR[0], SORBIAN[:1])[0] < 0

    for languages, like, message in (
        (("de", "en"), "de", "--like has no use"),
        (("hsb", "en"), "cs", "--like cs: .* hsb can start only from de"),
        (("en", "de"), None, "translates de to en, not en to de"),
    ):
        with pytest.raises(InputError, match=message):
            StartingModel(old, languages, like)


def test_a_published_model_is_imported_once_and_a_new_tag_starts_from_a_related_one(data, tmp_path, monkeypatch):
    transformers, tags = import_transformers(), ["ces_Latn", "deu_Latn", "eng_Latn"]
    subwords = Subwords.FromString((data / "sentencepiece.bpe.model").read_bytes())
    words = {word: index for index, word in enumerate([*(one.piece for one in subwords.pieces), *tags])}
    tokenizer = transformers.NllbTokenizer(vocab=words, merges=merges_of(subwords), extra_special_tokens=tags)
    sizes = {
        f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads", "ffn_dim")
    }
    config = transformers.M2M100Config(vocab_size=len(tokenizer), d_model=8, **sizes)
    save(transformers.M2M100ForConditionalGeneration(config), tokenizer, tmp_path / "nllb")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    said, name, new = [], str(tmp_path / "nllb"), tmp_path / "new"
    for _ in range(2):
        import_if_published(name, said.append)
    assert said[0].startswith("importing") and said[1].endswith("earlier")

    old = folder_of(name)
    assert grown_from(old, ("hsb", "en"), SORBIAN, PAIR[0], new, like="cs").tags == ["hsb_Latn"]
    czech, sorbian = Scorer(old, source_lang="cs", target_lang="en"), Scorer(new)
    tag_rows = (one.model.encoder.embed_tokens(one.model.encoder.prefix) for one in (czech, sorbian))
    assert torch.equal(*tag_rows) and czech.model.encoder.prefix != sorbian.model.encoder.prefix
    assert len(sorbian.source.encode(SORBIAN[:1])[0]) == 5


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_the_kept_language_is_cut_as_before_and_the_new_one_into_fewer_pieces(kind, text):
    english, german = (list(read_lines(text / f"train.{language}"))[:400] for language in ("en", "de"))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(english), model_writer=model, model_type=kind, vocab_size=90, minloglevel=2
    )
    old = SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()))
    extension = Extension(old)
    extension.add_characters(set("".join(german)))
    before = [extension.tokenizer.encode(lines, 1) for lines in (english, german)]
    extension.add_subwords(german, english)
    after = [extension.tokenizer.encode(lines, 1) for lines in (english, german)]
    assert after[0] == before[0] and sum(map(len, after[1])) < 0.6 * sum(map(len, before[1]))
    assert list(map(extension.tokenizer.decode, after[1])) == german
    assert extension.tokenizer.symbols[: len(old.symbols)] == old.symbols


@given(st.dictionaries(st.lists(st.sampled_from("abc"), max_size=7).map(tuple), st.integers(1, 30), max_size=8))
def test_the_merges_are_those_of_counting_every_pair_again(words):
    expected, spelled, made = [], [(" ".join(word), count) for word, count in words.items()], {"ca"}
    while True:
        counts = sum((Counter(list(pairwise(word.split())) * count) for word, count in spelled), Counter())
        usable = [(-count, pair) for pair, count in counts.items() if count >= LEAST_USES and "".join(pair) not in made]
        if not usable:
            break
        expected.append(pair := min(usable)[1])
        made.add("".join(pair))
        for place, (word, count) in enumerate(spelled):
            padded = "".join(f"<{piece}>" for piece in word.split()).replace(
                "<{}><{}>".format(*pair), f"<{''.join(pair)}>"
            )
            spelled[place] = padded.replace("><", " ").strip("<>"), count
    assert continued_merges(words, {"ca"}) == expected


@pytest.mark.parametrize(
    ("tag", "new"),
    [("__cs__", "__hsb__"), ("ces_Latn", "hsb_Latn"), ("cs_CZ", "hsb_XX"), (">>ces<<", ">>hsb<<"), ("<2cs>", "<2hsb>")],
)
def test_a_tag_is_spelled_as_its_family_spells_them(tag, new):
    assert tag_like(tag, "hsb") == new
