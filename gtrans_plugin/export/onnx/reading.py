"""Runs a graph on the probe. A graph only searches, so it answers with translations of its own and their scores."""

from pathlib import Path

import numpy as np
import torch

from ...text.symbols import EOS, PAD
from ..probe import Answer, Pair, Probe
from .layers import INT8_LEVELS
from .search import Search

BEAM, STEPS = 2, 24


def read_graph(graph: Path | bytes, probe: Probe, fast: Search | None = None) -> Answer:
    """`fast` is the search that the graph was made from, if that trades exactness for speed."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, torch.get_num_threads()
    options.add_session_config_entry("session.disable_prepacking", "1")  # it would copy every matrix
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    rows = [probe.framed(pair) for pair in probe.pairs]
    source = np.array([row + [PAD] * (max(map(len, rows)) - len(row)) for row in rows], np.int64)
    counts = {"beam": [BEAM], "nbest": [BEAM], "min_length": [STEPS], "max_length": [STEPS]}
    inputs = {name: np.array(one, np.int64) for name, one in (counts | {"start": probe.frame.target_start}).items()}
    tokens, scores = session.run(None, inputs | {"source": source, "lenpen": np.zeros(1, np.float32)})
    pairs = [
        Pair(pair.source, path[: path.index(EOS) + 1])
        for pair, paths in zip(probe.pairs, tokens.tolist(), strict=True)
        for path in paths
    ]
    answer = Answer(pairs, torch.from_numpy(scores).flatten().unbind())
    if fast is not None:
        answer.bits = INT8_LEVELS.bit_length() + 1
        if fast.shortlist:
            always, by_source = fast.shortlist
            answer.shortlist = torch.from_numpy(np.union1d(always, by_source[source])).long()
    return answer
