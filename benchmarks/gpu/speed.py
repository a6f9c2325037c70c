"""Training speed, peak memory and decoding speed at full size in bf16. A group's peers take turns, after a warm-up."""

import os
import statistics
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ..inputs import OUR_TRAINING, STOCK_TRAINING
from ..paths import public_corpus
from ..speed import workers, workloads
from ..speed.racing import METHOD, Peers, Times, own_processes, speed_quartiles, take_turns
from ..speed.speed import SCHEDULE
from ..speed.workloads import FUSION_OFF, OURS
from .report import Report, Results, Rows, among

TABLES = {
    "gpu-speed": f"""Training is 10 batches of up to 8,192 tokens from newstest2014 in bf16, with 32,000 words, and
        counts target tokens. Decoding is of 64 sentences at beam 5, each forced to 30 tokens. {METHOD}"""
}


@dataclass
class Size:
    max_tokens: int
    batches: int
    sentences: int
    rounds: int


@dataclass
class Group:
    peers: dict[str, list[str]]  # the first is the baseline
    rehearsal: str  # the flags that make them small


def ours(flags: str) -> list[str]:
    return [*OURS, *OUR_TRAINING.split(), *flags.split()]


FULL = Size(max_tokens=8192, batches=10, sentences=64, rounds=5)
SMALL = Size(max_tokens=128, batches=2, sentences=2, rounds=2)
NARROW = "--encoder-embed-dim 16 --encoder-ffn-embed-dim 32 --encoder-attention-heads 2 --decoder-attention-heads 2"
ONE_LAYER = f"{NARROW} --encoder-layers 1 --decoder-layers 1"
V2 = "--arch gtrans_v2_base --optimizer muon --store-ema --ema-fp32 --ema-update-freq 4"  # as `gtrans train` has it
GROUPS = {
    "base": Group(
        {
            "stock Transformer": [*STOCK_TRAINING.split(), "--arch", "transformer"],
            "GTrans v2, Muon and EMA": ours(V2),
            "GTrans v2, Adam": ours("--arch gtrans_v2_base"),
            "the paper's form": ours("--arch gtrans_base"),
        },
        NARROW,
    ),
    "compile": Group({"GTrans v2, eager": ours(V2), "GTrans v2, `--compile`": ours(f"{V2} --compile")}, ONE_LAYER),
    "fusion": Group(
        {
            "GTrans": ours("--arch gtrans_base"),
            "GTrans, logit mix": ours("--arch gtrans_base --group-mix logit"),
            "fusion off": ours(f"--arch gtrans_base {FUSION_OFF}"),
        },
        NARROW,
    ),
    "bytenet": Group({"ByteNet": ours("--arch bytenet")}, "--inner-dim 8"),
    "gru": Group(
        {"GRU": ours("--arch gru_encdec"), "GRU, torch's cell": ours("--arch gru_encdec --gru-cell torch")},
        "--embed-dim 16 --hidden-dim 16 --maxout-dim 16",
    ),
    "deep": Group({"gtrans_deep": ours("--arch gtrans_deep")}, NARROW),
}


def choose(only: list[str]) -> list[str]:
    """The first two groups fill one command's ten minutes, so the others run only if they are asked for."""
    groups = among(GROUPS, only or list(GROUPS)[:2])
    public_corpus("newstest2014")
    return groups


def speed(times: Times, name: str, tokens: int) -> dict[str, object]:
    baseline = next(iter(times))
    facts: dict[str, object] = {"seconds": times[name], "tokens a second": tokens / statistics.median(times[name])}
    if name != baseline:
        facts |= {"against": baseline, "speed quartiles": speed_quartiles(times, name)}
    return facts


def measure_group(report: Report, data: Path, group: Group) -> None:
    size, narrowed = (SMALL, group.rehearsal) if report.rehearsal else (FULL, "")
    # The rate is low so that no model diverges: the time of an update does not depend on it.
    common = f"-s de -t en --share-all-embeddings {SCHEDULE} --lr 1e-4 --max-tokens {size.max_tokens} --bf16 {narrowed}"
    flags = {name: [str(data), *own, *common.split()] for name, own in group.peers.items()}
    updates: Peers = {name: partial(workers.updates, size.batches, *own) for name, own in flags.items()}
    decodings: Peers = {name: partial(workers.decode_trained, size.sentences, *own) for name, own in flags.items()}
    with own_processes(flags) as pools:
        times = take_turns(pools, updates, size.rounds, warm_up=1)
        for name, pool in pools.items():
            facts = pool.submit(workers.training_facts, size.batches, *flags[name]).result()
            report.add(name, facts | {"training": speed(times, name, facts["target tokens"])})
        times = take_turns(pools, decodings, size.rounds, warm_up=1)
        for name in pools:
            report.add(name, {"decoding": speed(times, name, size.sentences * workers.FORCED_LENGTH)})


def speed_cells(timing: dict[str, Any] | None) -> list[str]:
    if timing is None:
        return ["", ""]
    quartiles = timing.get("speed quartiles")
    return [
        f"{timing['tokens a second']:,.0f}",
        "{1:.2f}x ({0:.2f} to {2:.2f})".format(*quartiles) if quartiles else "",
    ]


def tabulate(results: Results) -> Rows:
    rows: list[list[object]] = []
    for name, one in results.items():
        training = [*speed_cells(one["training"]), f"{one['peak bytes'] / 1e9:.2f}"]
        rows.append([name, f"{one['parameters'] / 1e6:.1f}M", *training, *speed_cells(one.get("decoding"))])
    return ["Model", "Parameters", "Training, tokens/s", "Speed", "Peak GB", "Decoding, tokens/s", "Speed"], rows


def measure(report: Report, work: Path, groups: list[str]) -> None:
    os.environ.setdefault("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")  # as in the recipes
    data = workloads.base_data().data
    for name in groups:
        print(f"Timing {name}", file=sys.stderr)
        try:
            measure_group(report, data, GROUPS[name])
        except Exception as error:  # the other groups are still worth their time
            report.fail(name, f"{error.__cause__ or ''}{type(error).__name__}: {error}")
