"""Training and decoding speed beside the peers, interleaved, after a warm-up, on CUDA if there is one."""

import argparse
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import torch
import workers
import workloads
from tables import print_table
from workloads import FUSION_OFF, NAIVE, OUR_TRAINING, OURS, STOCK_TRAINING, Workload

Peers = dict[str, Callable[[], float]]

SHORT_OUTPUT = 16  # about Multi30k's mean
SCHEDULE = """--label-smoothing 0.1 --lr 3e-3 --lr-scheduler inverse_sqrt --warmup-updates 300 --max-tokens 2048
    --num-workers 0 --distributed-world-size 1"""
TINY = f"""--encoder-layers 4 --decoder-layers 4 --encoder-embed-dim 128 --encoder-ffn-embed-dim 256
    --encoder-attention-heads 4 --decoder-attention-heads 4 --share-all-embeddings {SCHEDULE}"""


@contextmanager
def own_processes(names: Iterable[str]) -> Iterator[dict[str, ProcessPoolExecutor]]:
    """One for each peer, so that none has another's imports or memory."""
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        yield {name: stack.enter_context(ProcessPoolExecutor(1, spawn, workers.set_up)) for name in names}


def speed_quartiles(baseline: list[float], seconds: list[float]) -> list[float]:
    """Of the rounds' ratios, which a slow spell of the machine moves less than it moves the times."""
    ratios = [first / own for first, own in zip(baseline, seconds, strict=True)]
    return statistics.quantiles(ratios, method="inclusive")


def race(title: str, peers: Peers, rounds: int, warm_up: int) -> None:
    """Prints each peer's median time, and its speed relative to the first: the median of the rounds' ratios."""
    times: dict[str, list[float]] = {name: [] for name in peers}
    with own_processes(peers) as pools:
        for _ in range(warm_up + rounds):
            for name, work in peers.items():
                times[name].append(pools[name].submit(work).result())

    rows, baseline = [], next(iter(times.values()))[warm_up:]
    for name, seconds in times.items():
        low, middle, high = speed_quartiles(baseline, seconds[warm_up:])
        rows.append([name, f"{statistics.median(seconds[warm_up:]):.3g}", f"{middle:.2f}x", f"{low:.2f} to {high:.2f}"])
    print_table([title, "Seconds", "Speed", "Quartiles"], rows)


def training_peers(data: Path, common: list[str]) -> Peers:
    def peer(user_dir: list[str], flags: str) -> Callable[[], float]:
        return partial(workers.update, str(data), *user_dir, *TINY.split(), *flags.split(), *common)

    return {
        "stock Transformer": peer([], f"{STOCK_TRAINING} --arch transformer"),
        "naive GTrans": peer(NAIVE, "--arch naive_gtrans --criterion naive_weighted --optimizer adam"),
        "GTrans": peer(OURS, f"{OUR_TRAINING} --arch gtrans_tiny"),
        "GTrans, fairseq's Adam": peer(OURS, f"{OUR_TRAINING} --arch gtrans_tiny --optimizer adam"),
        "fusion off": peer(OURS, f"{OUR_TRAINING} --arch gtrans_tiny {FUSION_OFF}"),
    }


def admin_peers(data: Path, common: list[str]) -> Peers:
    flags = [str(data), *OURS, *TINY.split(), *common, "--criterion", "fused_probability", "--arch", "admin_tiny"]
    update = partial(workers.update, *flags, "--optimizer", "fused_adam")
    return {
        "post-LN": partial(update, "--residual", "post"),
        "Admin": update,
        "Admin, RAdam": partial(update, "--optimizer", "radam"),
        "Admin, Muon": partial(update, "--optimizer", "muon"),
    }


def compile_peers(data: Path, common: list[str]) -> Peers:
    flags = [str(data), *OURS, *TINY.split(), *common, "--criterion", "fused_probability", "--arch", "gtrans_tiny"]
    flags += ["--optimizer", "fused_adam"]
    return {"GTrans": partial(workers.update, *flags), "compiled layers": partial(workers.compiled_update, *flags)}


def race_without_attention(runs: Path, common: list[str], rounds: int) -> None:
    """Each of ours beside fairseq's nearest model. Decoding is of untrained weights, to a forced length."""
    data = runs / "multi30k/data"
    forced = f"--min-len {SHORT_OUTPUT} --max-len-b {SHORT_OUTPUT} --beam 5 --batch-size 64"
    generate = [str(data), *forced.split(), "--quiet", "--no-progress-bar", "--num-workers", "0", *common]
    for pair in workloads.WITHOUT_ATTENTION:
        training: Peers = {}
        decoding: Peers = {}
        for name, (user_dir, model) in pair.items():
            flags = [*user_dir, *model.split(), *SCHEDULE.split(), *common]
            path, parameters = workloads.untrained(data, runs / "speed" / name, flags)
            label = f"{name}, {parameters / 1e6:.2f}M parameters"
            training[label] = partial(workers.update, str(data), *flags)
            decoding[label] = partial(workers.fairseq_generate, *generate, *user_dir, "--path", str(path))
        race("One update", training, 10 * rounds, warm_up=3)
        race("Decoding", decoding, rounds, warm_up=1)


def decoding_peers(work: Workload, batch_size: int, common: list[str], device: str) -> Peers:
    split = "test" if batch_size > 1 else "valid"
    flags = f"--beam 5 --batch-size {batch_size} --gen-subset {split} --quiet --no-progress-bar --num-workers 0"
    if work.forced:
        flags += f" --min-len {workers.FORCED_LENGTH} --max-len-b {workers.FORCED_LENGTH}"
    generate = partial(workers.fairseq_generate, str(work.data), *flags.split(), *common, "--path")
    text = (work.lines(split), batch_size, work.forced)
    peers: Peers = {
        "stock Transformer": partial(generate, str(work.stock)),
        "naive GTrans": partial(generate, str(work.naive), *NAIVE),
        "GTrans, probability mix": partial(generate, str(work.gtrans), *OURS),
        "GTrans, logit mix": partial(generate, str(work.gtrans), *OURS, "--model-overrides", "{'group_mix': 'logit'}"),
        "CTranslate2, stock weights": partial(workers.ctranslate2, work.engine, work.data, *text, device),
    }
    if device == "cpu":
        peers["GTrans, probability mix, int8"] = partial(workers.translate_int8, work.data, work.gtrans, *text)
    return peers


def main() -> None:
    updates = {"training": training_peers, "admin": admin_peers, "compile": compile_peers}
    parts = [*updates, "tiny", "base", "no-attention"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--batch-sizes", nargs="+", type=int, choices=[64, 1], default=[64, 1])
    parser.add_argument("--rounds", type=int, default=3, help="of decoding; training takes ten times as many")
    parser.add_argument("--cpu", action="store_true", help="even if there is a GPU")
    args = parser.parse_args()
    if args.rounds < 2:
        parser.error("--rounds must be at least 2")
    if "base" in args.parts and "GTRANS_DATA" not in os.environ:
        parser.error("the base part reads $GTRANS_DATA/newstest2014/newstest2014.de and .en; set it, or use --parts")

    device = "cuda" if torch.cuda.is_available() and not args.cpu else "cpu"
    common = ["--cpu"] if device == "cpu" else []
    print(f"torch {torch.__version__} on {device}, {torch.get_num_threads()} threads\n")
    for part in args.parts:
        if part in updates:
            race("One update", updates[part](args.runs / "multi30k/data", common), 10 * args.rounds, warm_up=3)
            continue
        if part == "no-attention":
            race_without_attention(args.runs, common, args.rounds)
            continue
        work = (
            workloads.tiny(args.runs) if part == "tiny" else workloads.base(args.runs, Path(os.environ["GTRANS_DATA"]))
        )
        for batch_size in args.batch_sizes:
            race(f"{part}, {batch_size} at a time", decoding_peers(work, batch_size, common, device), args.rounds, 1)


if __name__ == "__main__":
    main()
