"""Text in any script through `prepare`, the decoder's options, and scoring."""

import json
import math
import shutil
import unicodedata
from collections import Counter

import pytest
import sentencepiece
import torch
from fairseq.data import data_utils
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import corpus_bleu
from support.commands import GTRANS, USER_DIR, generate, last_weights, refused, run, train

from gtrans_plugin import InputError, Scorer, Translator
from gtrans_plugin.corpus.options import PrepareOptions
from gtrans_plugin.corpus.prepare import prepare_corpora
from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.text import subwords
from gtrans_plugin.text.languages import base_language, split_pair
from gtrans_plugin.text.lines import read_lines, tidy
from gtrans_plugin.text.tokenizers import SentencePiece

HARD = ["你好，世界！（测试）", "می\u200cخواهم", "10⁶ Zellen, 1½ Tassen, 20 m² ﬁn…", "a\u2581b \u2585 <unk> 👩🏽‍🚒"]  # noqa: RUF001


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def stored(folder, stem, language):
    codec = load_codec(folder, language)
    rows = data_utils.load_indexed_dataset(str(folder / f"{stem}.{language}"), codec.dictionary)
    return [codec.decode(rows[index].tolist()) for index in range(len(rows))]


@pytest.fixture(scope="module")
def sources(text):
    return list(read_lines(text / "test.de"))[:10]


def test_a_vocabulary_gives_text_back_and_a_folder_keeps_its_rule(tmp_path):
    write(tmp_path / "t.de", ["Fahr\u00adrad", *HARD])
    write(tmp_path / "t.en", ["bi\u00adcycle", *HARD])
    command = ["gtrans prepare -s de -t en --vocab-size 80 --trainpref", tmp_path / "t", "--destdir"]
    run(*command, tmp_path / "new")
    assert stored(tmp_path / "new", "train.de-en", "de") == ["Fahrrad", *HARD]
    assert stored(tmp_path / "new", "train.de-en", "en") == ["bi\u00adcycle", *HARD]
    for flags in ("--normalization nfkc", ""):
        run(*command, tmp_path / "old", flags)
        assert stored(tmp_path / "old", "train.de-en", "en")[3] == "106 Zellen, 11\u20442 Tassen, 20 m2 fin..."


def test_nfkc_is_the_released_vocabulary(released):
    assert load_codec(released / "data", "de").tokenizer.normalization == "nfkc"


@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs", "Cn"], exclude_characters="\0"), max_size=9), max_size=6)
)
def test_any_text_survives_even_outside_the_sample(lines):
    lines = ["a b", *map(tidy, map(tidy, lines)), "ж" * 3000 + "ю"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subwords, "SAMPLED_SENTENCES", 2)
        model = subwords.learn_subwords(iter(lines), 0, 1, 1, "character")
    tokenizer = SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=model))
    assert [tokenizer.decode(ids) for ids in tokenizer.encode(lines, 1)] == lines


@pytest.mark.slow
def test_all_of_ntrex_survives(real_data, tmp_path):
    files = sorted((real_data / "ntrex").glob("*.gz"))
    lines = [line for path in files for line in read_lines(path)]
    write(tmp_path / "all.xx", lines)
    prepare_corpora([("xx",)], {"train": str(tmp_path / "all")}, tmp_path / "data", PrepareOptions())
    codec = load_codec(tmp_path / "data", None)
    assert len(lines) == 5 * 1997 and [codec.decode(ids) for ids in codec.encode(lines)] == lines
    assert sum(unicodedata.normalize("NFKC", line) != line for line in lines) > 1500


def test_layout_marks_change_no_translation_or_score(data, checkpoint, sources):
    marked = [f"\u200e{line[:6]}\u00ad{line[6:]}\u200b" for line in sources]
    translations = Translator(data, checkpoint).translate(sources)
    assert Translator(data, checkpoint).translate(marked) == translations
    scorer = Scorer(data, checkpoint)
    assert scorer.log_probs(translations, marked) == scorer.log_probs(translations, sources)
    result = run(
        "fairseq-interactive", data, USER_DIR, "--path", checkpoint, "--bpe gtrans", stdin="\n".join(marked).encode()
    )
    assert result.last_fields("D") == translations


def test_paragraphs_are_split_unless_a_folder_says_otherwise(data, checkpoint, sources, tmp_path):
    translator, paragraph = Translator(data, checkpoint), " ".join(sources[:3])
    assert translator.translate(paragraph) == " ".join(translator.translate(sources[:3]))
    whole = Translator(data, checkpoint, split_sentences=False, checks=False).translate(paragraph)
    run("gtrans export", data, "--path", checkpoint, "--no-split-sentences --no-checks --output", tmp_path / "whole")
    assert Translator(tmp_path / "whole").translate(paragraph) == whole != translator.translate(paragraph)


def test_a_glossary_file(data, checkpoint, tmp_path):
    command = ["gtrans translate", data, "--path", checkpoint, "--glossary"]
    wide = write(tmp_path / "terms.csv", ["id,theirs,note,ours", '1,"hound, big",x,Hund'])
    output = run(*command, wide, "--columns ours,2", stdin="Der Hund sieht Łukasz. 🐕".encode()).out
    assert [output.count(part) for part in ("hound, big", "Łukasz", "🐕\n")] == [1, 1, 1]
    assert "terms.tsv, line 2: one column" in refused(*command, write(tmp_path / "terms.tsv", ["Hund\tdog", "Katze"]))


def test_nbest_and_scores_are_fairseqs(data, checkpoint, text):
    theirs = generate(data, checkpoint, "--nbest 3 --remove-bpe sentencepiece").rows("D")
    command = ["gtrans translate", data, "--path", checkpoint, "--input", text / "test.de", "--nbest 3 --no-checks"]
    ours = [line.split("\t") for line in run(*command, "--scores").out.splitlines()]
    assert [line for _, line in ours] == [fields[1] for _, fields in theirs]
    assert [float(score) for score, _ in ours] == pytest.approx(
        [float(f[0]) * math.log(2) for _, f in theirs], abs=1e-4
    )
    records = [json.loads(line) for line in run(*command, "--output-format jsonl").out.splitlines()]
    assert [(one["line"], one["source"]) for one in records] == list(enumerate(read_lines(text / "test.de"), 1))
    assert [[f"{one['score']:.6f}", one["text"]] for record in records for one in record["translations"]] == ours


def test_samples_follow_the_seed_and_the_models_probabilities(data, gtrans_run, sources):
    def draw(lines=sources, **options):
        translator = Translator(
            data, gtrans_run / "checkpoint2.pt", sampling=True, max_len_b=30, checks=False, **options
        )
        return list(translator.stream_nbest(lines))

    assert draw(seed=5) == draw(seed=5) != draw(seed=6)
    greedy = Translator(data, gtrans_run / "checkpoint2.pt", beam=1, max_len_b=30, checks=False).translate(sources)
    for narrow in ({"sampling_topk": 1}, {"sampling_topp": 1e-6}, {"temperature": 1e-3}):
        assert [found[0].text for found in draw(**narrow)] == greedy

    (samples,) = draw(["Der Hund sieht die Katze."], nbest=400)
    ((commonest, count),) = Counter(one.text for one in samples).most_common(1)
    (log_prob,) = Scorer(data, gtrans_run / "checkpoint2.pt").log_probs([commonest], ["Der Hund sieht die Katze."])
    assert count / 400 == pytest.approx(math.exp(log_prob), abs=3 * math.sqrt(math.exp(log_prob) / 400) + 0.005)
    translator = Translator(data, gtrans_run / "checkpoint2.pt", sampling=True, max_len_b=5)
    state = torch.get_rng_state()
    translator.translate(sources)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nbest": 6, "beam": 5}, "below --nbest 6"),
        ({"sampling": True, "beam": 5}, "leave out --beam"),
        ({"seed": 1}, "--seed has no use"),
        ({"sampling": True, "sampling_topk": 2, "sampling_topp": 0.5}, "exclude each other"),
        ({"temperature": 0}, "--temperature must be a number above 0"),
        ({"columns": "1,2"}, "--columns has no use"),
        ({"bpe_codes": "codes"}, "--bpe-codes has no use"),
    ],
)
def test_options_that_contradict_are_refused(data, checkpoint, options, message):
    with pytest.raises(InputError, match=message):
        Translator(data, checkpoint, **options)


def test_score_gives_fairseqs_log_probabilities_and_survives_a_long_line(data, checkpoint, text, tmp_path):
    rows = [list(map(float, row.split())) for row in generate(data, checkpoint, "--score-reference").last_fields("P")]
    source = write(tmp_path / "source", [*read_lines(text / "test.de"), "Hund " * 2000])
    target = write(tmp_path / "target", [*read_lines(text / "test.en"), "Dogs."])
    command = ["gtrans score", data, "--path", checkpoint, "--source", source, "--target", target]
    for flag, expected in (("", map(sum, rows)), ("--per-token", (sum(row) / len(row) for row in rows))):
        result = run(*command, flag)
        assert list(map(float, result.out.split())) == pytest.approx(
            [*(x * math.log(2) for x in expected), -math.inf], abs=2e-3
        )
    assert "line 41 is beyond" in result.err
    assert "has 40 lines but" in refused(*command[:-1], text / "test.en")


@pytest.mark.slow
def test_data_from_subword_nmt_and_fairseq_preprocess(text, sources, tmp_path):
    pytest.importorskip("subword_nmt", reason="needs the subword-nmt extra")
    from subword_nmt.apply_bpe import BPE
    from subword_nmt.learn_bpe import learn_bpe

    with (tmp_path / "codes").open("w+", encoding="utf-8") as codes:
        learn_bpe([*read_lines(text / "train.de"), *read_lines(text / "train.en")], codes, 300)
        bpe = BPE(codes)
    for path in text.iterdir():
        write(tmp_path / path.name, map(bpe.segment, read_lines(path)))
    splits = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", tmp_path / split)]
    data, checkpoint = tmp_path / "data", tmp_path / "checkpoint_last.pt"
    run("fairseq-preprocess -s de -t en --joined-dictionary", splits, "--destdir", data)
    train(data, tmp_path, GTRANS, "--max-update 80")
    expected = generate(data, checkpoint, "--remove-bpe --max-len-b 20").last_fields("D")[:10]
    assert (
        Translator(data, checkpoint, bpe_codes=tmp_path / "codes", max_len_b=20, checks=False).translate(sources)
        == expected
    )
    run(
        "gtrans export",
        data,
        "--path",
        checkpoint,
        "--format folder --max-len-b 20 --bpe-codes",
        tmp_path / "codes",
        "--output",
        tmp_path / "m",
    )
    assert Translator(tmp_path / "m", checks=False).translate(sources) == expected
    assert "--bpe-codes" in refused("gtrans translate", data, "--path", checkpoint)
    with pytest.raises(InputError, match="bad, line 2: not the two"):
        Translator(data, checkpoint, bpe_codes=write(tmp_path / "bad", ["a b", "c"]))


@pytest.mark.slow
def test_eval_bleu_is_the_score_of_gtrans_evaluate(data, text, checkpoint, tmp_path):
    references = [f"{line} жю" if number % 2 else line for number, line in enumerate(read_lines(text / "valid.en"))]
    write(tmp_path / "v.en", references)
    shutil.copy(text / "valid.de", tmp_path / "v.de")
    splits = ["--trainpref", text / "test", "--validpref", tmp_path / "v"]
    run("gtrans prepare -s de -t en --vocab", data, splits, "--destdir", tmp_path / "data")
    result = train(tmp_path / "data", tmp_path, GTRANS, "--eval-bleu --max-update 1 --finetune-from-model", checkpoint)
    translations = Translator(data, tmp_path / "checkpoint_last.pt", checks=False).translate(
        read_lines(text / "valid.de")
    )
    assert (
        float(result.logged("valid")[0]["valid_bleu"]) == round(corpus_bleu(translations, [references]).score, 2) > 30
    )


@pytest.mark.parametrize(
    ("pair", "languages"),
    [
        ("de-en", "de en"),
        ("pt-BR-en", "pt-BR en"),
        ("en-zh-Hant-TW", "en zh-Hant-TW"),
        ("es-419-eng_Latn", "es-419 eng_Latn"),
    ],
)
def test_a_pair_is_cut_between_its_languages(pair, languages):
    assert split_pair(pair) == tuple(languages.split())


def test_an_ambiguous_pair_is_refused_and_codes_have_a_base():
    with pytest.raises(InputError, match="a region is in capitals"):
        split_pair("pt-br-en")
    assert [base_language(code) for code in ("pt-BR", "zh_Hant", "eng_Latn", "cmn_Hans", "source")] == [
        "pt",
        "zh",
        "en",
        "zh",
        None,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("multilingual", [False, True])
def test_codes_with_hyphens_train_the_same_model(text, sources, tmp_path, multilingual):
    def trained(source, target):
        folder = tmp_path / source
        folder.mkdir()
        for split in ("train", "valid", "test"):
            for old, new in (("de", source), ("en", target)):
                shutil.copy(text / f"{split}.{old}", folder / f"{split}.{new}")
        pairs = f"--lang-pairs {source}-{target},{target}-{source}"
        task = f"--task translation_multi_simple_epoch --encoder-langtok tgt {pairs}" if multilingual else ""
        splits = [word for split in ("train", "valid", "test") for word in (f"--{split}pref", folder / split)]
        data = folder / "data"
        run(
            "gtrans prepare --vocab-size 450",
            pairs if multilingual else f"-s {source} -t {target}",
            splits,
            "--destdir",
            data,
        )
        train(data, folder, GTRANS, task, "--max-update 20 --warmup-updates 5 --disable-validation")
        return folder, f"{task} -s {source} -t {target}" if multilingual else ""

    target = "en-Latn-GB"
    folder, flags = trained("de-CH", target)
    torch.testing.assert_close(last_weights(folder), last_weights(trained("de", "en")[0]), atol=0, rtol=0)

    data, checkpoint = folder / "data", folder / "checkpoint_last.pt"
    generated = generate(data, checkpoint, flags, "--max-len-b 8 --remove-bpe sentencepiece").last_fields("D")
    run("gtrans export", data, "--path", checkpoint, "--format folder --max-len-b 8 --output", folder / "model")
    assert Translator(folder / "model", target_lang=target, checks=False).translate(sources) == generated[:10]
    scores = Scorer(folder / "model", target_lang=target).log_probs(list(read_lines(text / "test.en"))[:10], sources)
    rows = generate(data, checkpoint, flags, "--score-reference").last_fields("P")[:10]
    assert scores == pytest.approx([sum(map(float, row.split())) * math.log(2) for row in rows], abs=2e-3)
