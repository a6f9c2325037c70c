"""`gtrans import` on small random models, against transformers, and GTrans from XLM-R."""

import shutil

import pytest
import torch
from fairseq import file_utils
from fairseq.models.bart import BARTModel
from fairseq.models.roberta import XLMRModel
from support.building import parse
from support.commands import SCHEDULE, USER_DIR, refused, train
from support.exporting import gtrans, refusal
from support.published import SENTENCES, import_transformers, make_bart, make_xlmr
from torch.testing import assert_close

from gtrans_plugin import InputError, Translator
from gtrans_plugin.loading.models import load_model
from gtrans_plugin.nn.layers import Context
from gtrans_plugin.store.vocabulary import load_codec

pytestmark = pytest.mark.slow

transformers = import_transformers()

CLOSE = {"atol": 1e-4, "rtol": 0}


@pytest.fixture(scope="session")
def imported(once, text):
    """`original` and `fairseq` folders for each model. The second has been moved since it was written."""

    def build(folder):
        for name, make in (("bart", make_bart), ("xlmr", make_xlmr)):
            make(text, folder / name / "original")
            gtrans("import", folder / name / "original", "--output", folder / name / "elsewhere")
            (folder / name / "elsewhere").rename(folder / name / "fairseq")

    return once("imported", build)


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    monkeypatch.setattr(file_utils, "get_from_cache", lambda url, *_: pytest.fail(f"downloaded {url}"))


def same_ids(hub, folder):
    tokenizer, codec = (
        transformers.AutoTokenizer.from_pretrained(folder / "original"),
        load_codec(folder / "fairseq", "en"),
    )
    for sentence, ours in zip(SENTENCES, codec.encode(SENTENCES), strict=True):
        assert hub.encode(sentence).tolist() == tokenizer(sentence).input_ids == [0, *ours]
        assert codec.decode(ours) == hub.decode(hub.encode(sentence)) == sentence
    return tokenizer(SENTENCES, padding=True, return_tensors="pt")


@torch.no_grad()
def test_bart_equals_transformers(imported):
    hub = BARTModel.from_pretrained(str(imported / "bart/fairseq")).eval()
    batch = same_ids(hub, imported / "bart")
    real, prefix = batch.attention_mask.bool(), torch.cat([torch.full((2, 1), 2), batch.input_ids[:, :6]], dim=1)
    original = transformers.BartForConditionalGeneration.from_pretrained(imported / "bart/original")
    expected = original(**batch, decoder_input_ids=prefix).logits
    assert_close(hub.model(batch.input_ids, real.sum(dim=1), prefix)[0], expected, **CLOSE)


@torch.no_grad()
def test_xlmr_equals_transformers(imported):
    hub = XLMRModel.from_pretrained(str(imported / "xlmr/fairseq")).eval()
    batch = same_ids(hub, imported / "xlmr")
    real, original = (
        batch.attention_mask.bool(),
        transformers.AutoModelForMaskedLM.from_pretrained(imported / "xlmr/original"),
    )
    assert_close(hub.model(batch.input_ids)[0][real], original(**batch).logits[real], **CLOSE)


def test_another_kind_of_model_is_refused_by_name(imported, tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path / "other")
    assert "is a gpt2 model" in refusal("import", tmp_path / "other", "--output", tmp_path / "out")
    assert "no config.json" in refusal("import", tmp_path, "--output", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_import_replaces_only_itself_and_names_no_path(imported, tmp_path):
    output = shutil.copytree(imported / "bart/fairseq", tmp_path / "out")
    assert "give --overwrite" in refusal("import", imported / "xlmr/original", "--output", output)
    for flags in ("--overwrite", ""):
        gtrans("import", imported / "xlmr/original", flags, "--output", output)
    assert not (output / "vocab.json").exists()
    assert "/" not in repr(torch.load(output / "model.pt")["cfg"])


def prepare(text, folder, *flags):
    gtrans("prepare --trainpref", text / "test", "--validpref", text / "valid", "--destdir", folder, *flags)


def test_an_imported_bart_translates_with_its_byte_level_vocabulary(imported, text, tmp_path):
    bart = imported / "bart/fairseq"
    prepare(text, tmp_path, "-s de -t en --vocab-size 100 --target-vocab", bart)
    train(
        tmp_path, tmp_path / "run", "--arch bart_translation --source-layers 1 --max-update 1 --pretrained-bart", bart
    )
    translator = Translator(tmp_path, tmp_path / "run/checkpoint_last.pt", max_len_b=5)
    assert translator.engine.target.decode(translator.engine.target.encode(SENTENCES)[1]) == SENTENCES[1]
    assert translator.translate("Der Hund schläft.")


@pytest.mark.parametrize("decoder", [False, True])
@torch.no_grad()
def test_multilingual_gtrans_starts_from_xlmr(imported, text, tmp_path, decoder):
    xlmr = shutil.copytree(imported / "xlmr/fairseq", tmp_path / "xlmr")
    prepare(text, tmp_path, "--lang-pairs de-en,en-de --vocab", xlmr)
    task = (
        "--task translation_multi_simple_epoch --lang-pairs de-en,en-de --encoder-langtok tgt --lr 1e-20 --max-update 1"
    )
    model = "--arch gtrans_tiny --decoder-layers 2" + (
        " --pretrained-decoder --share-all-embeddings" if decoder else ""
    )
    train(tmp_path, tmp_path / "run", task, model, "--pretrained-encoder", xlmr)
    shutil.rmtree(xlmr)
    ours = load_model(tmp_path, [tmp_path / "run/checkpoint_last.pt"], languages=(None, "en")).model

    original = transformers.AutoModelForMaskedLM.from_pretrained(imported / "xlmr/original").roberta
    tokens, outputs = torch.randint(4, 150, (1, 7)), []
    for layer in ours.eval().encoder.layers:
        layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output))
    ours.encoder(tokens)
    assert_close(outputs, list(original(tokens, output_hidden_states=True).hidden_states[1:]), **CLOSE)
    theirs = original.encoder.layer[1].attention.self.value.weight
    assert torch.allclose(ours.decoder.layers[1].self_attn.v_proj.weight, theirs) == decoder


def test_an_interleaved_decoder_layer_is_two_of_xlmrs(imported, text, tmp_path):
    xlmr = imported / "xlmr/fairseq"
    prepare(text, tmp_path, "-s de -t en --vocab", xlmr)
    model = "--arch gtrans_tiny --pretrained-decoder --interleaved-decoder --lr 1e-20 --max-update 1"
    train(tmp_path, tmp_path / "run", model, "--pretrained-encoder", xlmr)
    ours = load_model(tmp_path, [tmp_path / "run/checkpoint_last.pt"]).model
    (layer,) = ours.eval().decoder.layers

    # One token sees only itself, so with the first layer's output as the source, both attentions are XLM-R's own.
    original = transformers.AutoModelForMaskedLM.from_pretrained(imported / "xlmr/original").roberta
    embedded, first, second, _ = original(torch.tensor([[9]]), output_hidden_states=True).hidden_states
    unmasked = torch.zeros(1, 1, 1, 1)
    assert_close(layer(embedded, Context(unmasked, first, unmasked)), second, **CLOSE)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--pretrained-decoder --interleaved-decoder --decoder-layers 2", "--decoder-layers 2 does not fit"),
        ("--encoder-layers 4", "--encoder-layers 4 does not fit"),
        ("--residual pre", "--residual pre does not fit"),
    ],
)
def test_what_does_not_fit_xlmr_is_named(imported, flags, message):
    with pytest.raises(InputError, match=message):
        parse(f"--arch gtrans_tiny --pretrained-encoder {imported / 'xlmr/fairseq'} {flags}")


def test_another_vocabulary_than_xlmrs_is_named(imported, data):
    start = ["--arch", "gtrans_tiny", "--pretrained-encoder", imported / "xlmr/fairseq"]
    assert "gtrans prepare --source-vocab" in refused("fairseq-train", data, USER_DIR, SCHEDULE, start)
