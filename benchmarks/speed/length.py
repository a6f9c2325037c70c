"""Decoding time per token as sentences grow: untrained tiny models, beam 5, outputs forced to the source's length."""

import argparse
import statistics
import time
from argparse import Namespace
from typing import Any

import torch
from fairseq import options, tasks, utils

from gtrans_plugin.device import torch_device

from .. import inputs
from ..store import Store

TABLES = {
    "length": """Untrained tiny models decode one sentence at beam 5, to a forced length, and the encoder's time counts.
        The Transformer has the fast search too. ByteNet's figures are medians of several rounds, and the Transformer's
        are of one."""
}
LENGTHS = (200, 500, 1000, 2000)
MODELS = {"ByteNet": "--arch bytenet_tiny", "Transformer": "--arch admin_tiny --residual post"}


def milliseconds_per_token(task: Any, model: Any, length: int) -> float:
    """With the encoder's time."""
    source = torch.randint(4, len(task.source_dictionary), (1, length), device=next(model.parameters()).device)
    generator = task.build_generator([model], Namespace(beam=5, min_len=length, max_len_b=length))
    start = time.perf_counter()
    (best, *_), *_ = generator.generate([model], {"net_input": {"src_tokens": source, "src_lengths": None}})
    return 1000 * (time.perf_counter() - start) / len(best["tokens"].cpu())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="for ByteNet; the slower Transformer gets one")
    args = parser.parse_args()
    data = [str(inputs.multi30k() / "data"), "--max-source-positions", "4096", "--max-target-positions", "4096"]
    curves = {}
    for name, flags in MODELS.items():
        settings = options.parse_args_and_arch(options.get_training_parser(), [*data, *flags.split()])
        task = tasks.setup_task(settings)
        utils.set_torch_seed(1)
        model = task.build_model(settings).to(torch_device())
        model.make_generation_fast_()
        milliseconds_per_token(task, model, 50)
        repeats = args.rounds if name == "ByteNet" else 1
        rounds = [[milliseconds_per_token(task, model, length) for length in LENGTHS] for _ in range(repeats)]
        curves[name] = dict(zip(LENGTHS, map(statistics.median, zip(*rounds, strict=True)), strict=True))

    rows = [
        [name, *(f"{value:.2f}" for value in curve.values()), f"{curve[2000] / curve[200]:.2f}x"]
        for name, curve in curves.items()
    ]
    Store.of(__file__, TABLES).record("length", ["Milliseconds per token", *map(str, LENGTHS), "2000 over 200"], rows)


if __name__ == "__main__":
    main()
