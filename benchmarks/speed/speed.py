"""Training and decoding speed beside the peers, interleaved, after a warm-up, on CUDA if there is one."""

import argparse
import os
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from .. import inputs
from ..inputs import OUR_TRAINING, STOCK_TRAINING
from ..paths import ROOT, RUNS
from ..store import Store
from . import workers, workloads
from .racing import METHOD, Peers, Times, race, speed_quartiles, speed_rows
from .workloads import BATCH_SIZES, FUSION_OFF, NAIVE, OURS, Workload

_UPDATE = f"The work is one update of the tiny size on Multi30k, with 2,048 tokens, in fp32. {METHOD}"
_SEARCH = f"The times are those that `fairseq-generate` reports, but for int8, which is timed from ids to ids. {METHOD}"
TABLES = {
    "speed-training": f"GTrans is the paper's form, under `--optimizer fused_adam`. {_UPDATE}",
    "speed-admin": f"These models have no fusion. {_UPDATE}",
    "speed-lean": """The work is one update of each system of `v2-lean`, on its data and in bfloat16. Each runs in its
        own process, and they take turns after a warm-up. A speed is the median of the rounds' ratios.""",
    "speed-tiny": f"{workloads.TINY_METHOD} {_SEARCH}",
    "speed-base": f"{workloads.BASE_METHOD} {_SEARCH}",
    "speed-no-attention": """fairseq's nearest models, which have attention, are sized to the parameters of our tiny
        presets. An update has 2,048 tokens. Decoding is of untrained weights on Multi30k's test 2016, at beam 5 and 64
        at a time, forced to 16 tokens. A speed is the median of the rounds' ratios to the peer.""",
}
SHORT_OUTPUT = 16  # about Multi30k's mean
SCHEDULE = """--label-smoothing 0.1 --lr 3e-3 --lr-scheduler inverse_sqrt --warmup-updates 300 --max-tokens 2048
    --num-workers 0 --distributed-world-size 1"""
TINY = f"{inputs.TINY} {SCHEDULE}"


def training_peers(common: list[str]) -> Peers:
    data = inputs.multi30k() / "data"

    def peer(user_dir: list[str], flags: str) -> Callable[[], float]:
        return partial(workers.update, str(data), *user_dir, *TINY.split(), *flags.split(), *common)

    return {
        "stock Transformer": peer([], f"{STOCK_TRAINING} --arch transformer"),
        "naive GTrans": peer(NAIVE, "--arch naive_gtrans --criterion naive_weighted --optimizer adam"),
        "GTrans": peer(OURS, f"{OUR_TRAINING} --arch gtrans_tiny"),
        "GTrans, fairseq's Adam": peer(OURS, f"{OUR_TRAINING} --arch gtrans_tiny --optimizer adam"),
        "fusion off": peer(OURS, f"{OUR_TRAINING} --arch gtrans_tiny {FUSION_OFF}"),
    }


def admin_peers(common: list[str]) -> Peers:
    data = inputs.multi30k() / "data"
    flags = [str(data), *OURS, *TINY.split(), *common, "--criterion", "fused_probability", "--arch", "admin_tiny"]
    update = partial(workers.update, *flags, "--optimizer", "fused_adam")
    return {
        "post-LN": partial(update, "--residual", "post"),
        "Admin": update,
        "Admin, RAdam": partial(update, "--optimizer", "radam"),
        "Admin, Muon": partial(update, "--optimizer", "muon"),
    }


def lean_peers(common: list[str]) -> Peers:
    from gtrans_plugin.training.config import read_yaml  # the stock peers' processes import this module

    experiment = read_yaml(ROOT / "benchmarks/experiments/v2-lean.yaml")
    flags = [str(inputs.mixed_text("sorbian") / "data"), *OURS, *experiment["flags"].split(), *common, "--bf16"]
    flags += ["--total-num-update", experiment["updates"], "--num-workers", "0", "--distributed-world-size", "1"]
    return {name: partial(workers.update, *flags, *own.split()) for name, own in experiment["systems"].items()}


def update_rows(times: Times) -> list[list[str]]:
    rows = []
    for at, (name, seconds) in enumerate(times.items()):
        low, middle, high = speed_quartiles(times, name)
        rows.append(
            [name, f"{statistics.median(seconds):.3f}", f"{middle:.2f}x", f"{low:.2f} to {high:.2f}" if at else ""]
        )
    return rows


def rows_without_attention(data: Path, common: list[str], rounds: int) -> list[list[str]]:
    """Sets each of ours beside fairseq's nearest model."""
    generate = [str(data), *f"--min-len {SHORT_OUTPUT} --max-len-b {SHORT_OUTPUT} --beam 5 --batch-size 64".split()]
    rows = []
    for pair in workloads.WITHOUT_ATTENTION:
        training: Peers = {}
        decoding: Peers = {}
        sizes = {}
        for name, (user_dir, model) in pair.items():
            flags = [*user_dir, *model.split(), *SCHEDULE.split(), *common]
            path, sizes[name] = workloads.untrained(data, RUNS / "speed" / name, flags)
            training[name] = partial(workers.update, str(data), *flags)
            decoding[name] = partial(workers.fairseq_generate, *generate, *common, *user_dir, "--path", str(path))
        peer, ours = pair
        low, middle, high = speed_quartiles(race(training, 10 * rounds, warm_up=3), ours)
        speeds = [
            f"{middle:.2f}x ({low:.2f} to {high:.2f})",
            f"{speed_quartiles(race(decoding, rounds), ours)[1]:.2f}x",
        ]
        rows.append([f"`{ours}`", f"`{peer}`", f"{sizes[ours] / 1e6:.2f}M, {sizes[peer] / 1e6:.2f}M", *speeds])
    return rows


def decoding_peers(work: Workload, batch_size: int, common: list[str]) -> Peers:
    generate = partial(workers.fairseq_generate, *work.generation_flags(batch_size), *common, "--path")
    peers: Peers = {
        "stock Transformer": partial(generate, str(work.stock)),
        "naive GTrans": partial(generate, str(work.naive), *NAIVE),
        "GTrans, probability mix": partial(generate, str(work.gtrans), *OURS),
        "GTrans, logit mix": partial(generate, str(work.gtrans), *OURS, "--model-overrides", "{'group_mix': 'logit'}"),
    }
    if "--cpu" in common:
        text = (work.lines_for(batch_size), batch_size, work.forced)
        peers["GTrans, probability mix, int8"] = partial(workers.search, (work.data, work.gtrans), *text, int8=True)
    return peers


def main() -> None:
    updates = {"training": training_peers, "admin": admin_peers, "lean": lean_peers}
    decodings = {"tiny": workloads.tiny, "base": workloads.base}
    parts = [*updates, *decodings, "no-attention"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3, help="of decoding; training takes ten times as many")
    parser.add_argument("--cpu", action="store_true", help="even if there is a GPU")
    args = parser.parse_args()
    if args.rounds < 2:
        parser.error("--rounds must be at least 2")
    if args.cpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # so that the store names no GPU either

    store, common = Store.of(__file__, TABLES), [] if torch.cuda.is_available() else ["--cpu"]
    for part in args.parts:
        if part in updates:
            times = race(updates[part](common), 10 * args.rounds, warm_up=3)
            header, rows = ["Model", "Seconds", "Speed", "Quartiles"], update_rows(times)
        elif part in decodings:
            work = decodings[part]()
            races = [race(decoding_peers(work, size, common), args.rounds) for size in BATCH_SIZES.values()]
            header, rows = [part.title(), *BATCH_SIZES], speed_rows(*races)
        else:
            header = ["Model", "Peer", "Parameters", "Training (quartiles)", "Decoding"]
            rows = rows_without_attention(inputs.multi30k() / "data", common, args.rounds)
        store.record(f"speed-{part}", header, rows)


if __name__ == "__main__":
    main()
