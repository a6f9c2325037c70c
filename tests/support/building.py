"""Models, batches and criteria, made from flags as fairseq-train makes them. The contract's toy task has most."""

import pytest

from gtrans_plugin.contract.toy import *  # noqa: F403

needs_gpu = pytest.mark.cuda  # conftest.py leaves these out without a GPU

SIZE = """--encoder-embed-dim 16 --encoder-ffn-embed-dim 24 --encoder-attention-heads 2
    --decoder-attention-heads 2 --encoder-layers 5 --decoder-layers 5 --dropout 0"""
