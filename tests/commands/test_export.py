import pytest
import sentencepiece
import torch
from fairseq import checkpoint_utils
from fairseq.models.transformer import TransformerModel
from support.commands import SMALL, generate, run, train
from support.exporting import gtrans, refusal
from torch.testing import assert_close

from gtrans_plugin import Translator
from gtrans_plugin.loading.models import load_model

pytestmark = pytest.mark.slow


def export(data, checkpoint, output, kind="fairseq"):
    gtrans("export", data, "--path", checkpoint, "--format", kind, "--output", output)
    return output


def assert_same_logits(data, checkpoint, exported):
    loaded = load_model(data, [checkpoint])
    ours, task = loaded.model, loaded.task
    (stock,), _ = checkpoint_utils.load_model_ensemble([str(exported)], {"data": str(data)})
    assert type(stock) is TransformerModel
    task.load_dataset("valid")
    inputs = task.dataset("valid").collater([task.dataset("valid")[index] for index in range(40)])["net_input"]
    with torch.no_grad():
        assert_close(stock.eval()(**inputs)[0], ours.eval()(**inputs)[0], atol=1e-4, rtol=0)
    return ours


@pytest.mark.environment
def test_trained_admin_folds_into_a_stock_transformer(data, admin_checkpoint, tmp_path):
    exported = export(data, admin_checkpoint, tmp_path / "plain.pt")
    ours = assert_same_logits(data, admin_checkpoint, exported)
    assert all(p.abs().max() > 0.05 for name, p in ours.named_parameters() if name.endswith("omega_change"))

    assert generate(data, exported, user_dir=[]).last_fields("H") == generate(data, admin_checkpoint).last_fields("H")
    validated = run("fairseq-validate", data, "--path", exported, "--max-tokens 600 --log-format json")
    assert float(validated.logged("valid")[0]["valid_nll_loss"]) < 2


@pytest.mark.parametrize(
    "flags",
    [
        "--arch admin_tiny --admin-fixed --admin-init analytic --encoder-learned-pos --layernorm-embedding",
        "--arch admin_tiny --residual pre --activation-fn gelu",
        "--arch gtrans_tiny --residual admin --encoder-group-type none --decoder-group-type none",
    ],
)
def test_every_model_without_fusion_exports(data, tmp_path, flags):
    train(data, tmp_path, flags, SMALL, "--max-update 3 --warmup-updates 1")
    checkpoint = tmp_path / "checkpoint_last.pt"
    assert_same_logits(data, checkpoint, export(data, checkpoint, tmp_path / "plain.pt"))


def test_ctranslate2_gives_the_same_translations(data, text, admin_checkpoint, tmp_path):
    ctranslate2 = pytest.importorskip("ctranslate2", reason="needs the ctranslate2 extra")
    folder = export(data, admin_checkpoint, tmp_path / "engine", "ctranslate2")
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(folder / "sentencepiece.bpe.model"))
    sources = (text / "test.de").read_text("utf-8").splitlines()
    results = ctranslate2.Translator(str(folder)).translate_batch(subwords.encode(sources, out_type=str), beam_size=1)
    expected = Translator(data, admin_checkpoint, beam=1).translate(sources)
    assert [subwords.decode(result.hypotheses[0]) for result in results] == expected


def test_fusion_is_refused_with_the_reason(data, checkpoint, tmp_path):
    output = ["--output", tmp_path / "plain.pt"]
    assert "has the weights encoder.fusion.gates" in refusal("export", data, "--path", checkpoint, output)
    fusion = "--encoder-group-type none --decoder-group-type sparse --decoder-group-layers 1"
    train(data, tmp_path, "--arch gtrans_tiny", SMALL, fusion, "--max-update 1")
    assert "has the weights decoder.mixer.scores" in refusal(
        "export", data, "--path", tmp_path / "checkpoint_last.pt", output
    )
    assert not (tmp_path / "plain.pt").exists()
