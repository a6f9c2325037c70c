"""Source-word fusion against its equation. `test_contract.py` has the searches and the ONNX graph."""

import copy

import pytest
import torch
from support.building import SIZE, build, collate, gradients, log_probs, loss_of, make_batch, make_pairs, shake
from torch.testing import assert_close

from gtrans_plugin import InputError

GROUPS = f"--arch gtrans_tiny {SIZE} --share-all-embeddings"


def naive_fusion(model, h, memory, source):
    """One feature, and one source token at a time."""
    words, head = model.encoder.source_words, model.decoder.source_fusion
    query = head.q_proj.weight @ h + head.q_proj.bias
    weights = torch.stack([query @ (words.k_proj.weight @ column) / 8 for column in memory]).softmax(dim=0)
    mixed = 0
    for weight, token in zip(weights, source, strict=True):
        e = model.encoder.embed_tokens.weight[token]
        normalised = (e - e.mean()) / (e.var(correction=0) + 1e-5).sqrt()
        mixed = mixed + weight * (normalised * words.layer_norm.weight + words.layer_norm.bias)
    if model.config.source_fusion == "lexical":
        mixed = mixed + words.lexicon.weight @ mixed
    return h + mixed / (1 + (1 - head.gate @ h).exp())


@pytest.mark.parametrize("kind", ["copy", "lexical"])
@torch.no_grad()
def test_each_group_of_a_padded_batch_follows_the_equation(kind):
    model, pairs = shake(build(f"{GROUPS} --source-fusion {kind}")), make_pairs(4)
    plain = copy.deepcopy(model)
    plain.decoder.source_fusion = None
    batch, expected = collate(pairs, left_pad_source=True), []
    for source, target in (pairs[index] for index in batch["id"].tolist()):
        memory = plain.encoder(source[None])["encoder_out"][0][:, 0]
        groups, extra = plain(source[None], None, target.roll(1)[None], features_only=True)
        for features in groups[:, 0].unbind(1):
            fused = torch.stack([naive_fusion(model, h, memory, source) for h in features])
            expected.append((extra["log_weights"].exp() @ (fused @ extra["projection"].T).softmax(dim=1)).log())
    assert len(groups) == 3
    assert_close(log_probs(model, batch), torch.stack(expected), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rdrop_alpha", [0, 1])
def test_the_criterion_trains_the_fused_prediction(rdrop_alpha):
    """Without dropout, R-Drop's two passes are equal, and their divergence is 0."""
    model, batch = shake(build(f"{GROUPS} --source-fusion lexical")).train(), make_batch()
    target = batch["target"][batch["target"] != 1]
    expected = -log_probs(model, batch).gather(1, target[:, None]).sum()
    loss = loss_of(model, batch, label_smoothing=0, group_loss="mixture", rdrop_alpha=rdrop_alpha)
    assert_close(loss, expected)
    assert_close(gradients(model, loss), gradients(model, expected), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_a_new_model_already_prefers_the_sources_words():
    source, prefix, chances = torch.tensor([[7, 2]]), torch.tensor([[2, 5, 9]]), []
    for kind in ("none", "copy", "lexical"):
        torch.manual_seed(1)
        model = build(f"--arch gtrans_v2_tiny --share-all-embeddings --source-fusion {kind}")
        chances.append(model(source, None, prefix)[0][0].log_softmax(dim=1)[:, 7])
    assert (chances[1] > chances[0]).all() and (chances[2] > chances[0]).all()


def test_it_needs_one_table():
    with pytest.raises(InputError, match="--source-fusion copy needs --share-all-embeddings"):
        build("--arch gtrans_tiny --share-decoder-input-output-embed --source-fusion copy")
