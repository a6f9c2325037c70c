"""Training speed, peak memory and decoding speed at full size in bf16. A group's peers take turns, after a warm-up."""

import os
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import workers
import workloads
from gpu_report import Report, among
from speed import SCHEDULE, own_processes, speed_quartiles
from workloads import FUSION_OFF, OUR_TRAINING, OURS, STOCK_TRAINING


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
GROUPS = {
    "base": Group(
        {
            "stock Transformer": [*STOCK_TRAINING.split(), "--arch", "transformer"],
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
    groups = among(GROUPS, only)
    news = Path(os.environ.get("GTRANS_DATA", ""), "newstest2014/newstest2014")
    if "GTRANS_DATA" not in os.environ or not all(news.with_suffix(side).is_file() for side in (".de", ".en")):
        sys.exit("error: set GTRANS_DATA to a folder that holds newstest2014/newstest2014.de and .en")
    return groups


def take_turns(
    pools: dict[str, ProcessPoolExecutor], flags: dict[str, list[str]], work: Callable[..., float], rounds: int
) -> dict[str, list[float]]:
    """Each peer's seconds in each round but the first, which warms up."""
    times = [
        {name: pool.submit(work, *flags[name]).result() for name, pool in pools.items()} for _ in range(rounds + 1)
    ]
    return {name: [one_round[name] for one_round in times[1:]] for name in pools}


def speed(times: dict[str, list[float]], name: str, tokens: int) -> dict[str, object]:
    baseline = next(iter(times))
    facts: dict[str, object] = {"seconds": times[name], "tokens a second": tokens / statistics.median(times[name])}
    if name != baseline:
        facts |= {"against": baseline, "speed quartiles": speed_quartiles(times[baseline], times[name])}
    return facts


def measure_group(report: Report, data: Path, group: Group) -> None:
    size, narrowed = (SMALL, group.rehearsal) if report.rehearsal else (FULL, "")
    # The rate is low so that no model diverges: the time of an update does not depend on it.
    common = f"-s de -t en --share-all-embeddings {SCHEDULE} --lr 1e-4 --max-tokens {size.max_tokens} --bf16 {narrowed}"
    flags = {name: [str(data), *own, *common.split()] for name, own in group.peers.items()}
    with own_processes(flags) as pools:
        times = take_turns(pools, flags, partial(workers.updates, size.batches), size.rounds)
        for name, pool in pools.items():
            facts = pool.submit(workers.training_facts, size.batches, *flags[name]).result()
            report.add(name, facts | {"training": speed(times, name, facts["target tokens"])})
        times = take_turns(pools, flags, partial(workers.decode_trained, size.sentences), size.rounds)
        for name in pools:
            report.add(name, {"decoding": speed(times, name, size.sentences * workers.FORCED_LENGTH)})


def measure(report: Report, work: Path, groups: list[str]) -> None:
    os.environ.setdefault("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")  # as in the recipes
    data = workloads.base_data(work, Path(os.environ["GTRANS_DATA"])).data
    for name in groups:
        print(f"Timing {name}", file=sys.stderr)
        try:
            measure_group(report, data, GROUPS[name])
        except Exception as error:  # the other groups are still worth their time
            report.fail(name, f"{error.__cause__ or ''}{type(error).__name__}: {error}")
