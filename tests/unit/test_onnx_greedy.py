"""A light decoder's graph searches one sentence at beam 1 in a loop of its own."""

import numpy as np
import pytest
import torch
from support.building import build, make_pairs, shake

from gtrans_plugin.corpus.shortlist import Shortlist
from gtrans_plugin.text.symbols import EOS, PAD

runtime = pytest.importorskip("onnxruntime")
STUDENT = "--arch gtrans_v2_quick --encoder-layers 1 --share-all-embeddings --source-fusion lexical --ssru-decoder"
LENPEN = 0.7


@torch.no_grad()
def naive_greedy(model, source, words, least, most):
    tokens, total = [EOS], 0.0
    while len(tokens) == 1 or tokens[-1] != EOS:
        output = model(source[None], torch.tensor([len(source)]), torch.tensor([tokens]))
        logs = model.get_normalized_probs(output, log_probs=True)[0, -1, words].log_softmax(0)
        logs, written = dict(zip(words, logs.tolist(), strict=True)), len(tokens) - 1
        allowed = (
            [EOS] if written == most else [one for one in words if one != PAD and (one != EOS or written >= least)]
        )
        tokens.append(max(allowed, key=logs.get))
        total += logs[tokens[-1]]
    return tokens[1:], total / (len(tokens) - 1) ** LENPEN


@pytest.mark.parametrize("has_shortlist", [False, True])
@pytest.mark.parametrize("favourite", [EOS, PAD, -1])
def test_one_sentence_and_a_batch_both_get_the_likeliest_word_at_each_step(has_shortlist, favourite):
    from gtrans_plugin.export.onnx.folder import Search, onnx_model

    model = shake(build(STUDENT)).eval()
    size = model.decoder.output_projection.out_features
    model.decoder.output_projection.bias = torch.nn.Parameter(10.0 * (torch.arange(size) == favourite))
    model.decoder.mixer.mix = "logit"
    shortlist = Shortlist(np.arange(8), np.arange(size, dtype=np.int32)[:, None]) if has_shortlist else None
    search = Search(model, [EOS], {"beam": 1, "lenpen": LENPEN, "max_length": 9}, 1023, True, shortlist)
    graph = onnx_model(search, {})
    assert "If" in {node.op_type for node in graph.graph.node}
    session = runtime.InferenceSession(graph.SerializeToString())

    for (source, _), (least, most) in zip(make_pairs(4), [(1, 9), (4, 9), (0, 3), (5, 0)], strict=True):
        words = sorted({*range(8), *source.tolist()}) if has_shortlist else list(range(size))
        tokens, score = naive_greedy(model, source, words, least, most)
        limits = {"min_length": np.array([least]), "max_length": np.array([most])}
        for copies in (1, 2):
            found, scores = session.run(None, limits | {"source": np.array([[*source.tolist(), PAD]] * copies)})
            assert found.tolist() == [[tokens]] * copies
            assert scores == pytest.approx(np.full((copies, 1), score), abs=1e-3)
