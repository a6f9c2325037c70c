"""What `--compile` gains on the model that `gtrans train` makes on a CPU, and how long it takes to compile."""

import argparse
import os
import shutil
import statistics
from functools import partial

from .. import inputs
from ..paths import RUNS
from ..store import Store
from . import workers
from .racing import Peers, own_processes, race, speed_quartiles
from .speed import SCHEDULE
from .workloads import OURS

BATCHES = 4
TABLES = {
    "compiling": f"""The work is {BATCHES} updates of `gtrans_v2_tiny` on Multi30k in bf16, with 2,048 tokens, Muon and
        the moving average. The peers take turns after a warm-up, and a speed is the median of the rounds' ratios. The
        start is the processor time until the first update is done, with an empty cache and the C++ compiler's share."""
}
DEFAULT_MODEL = f"""--arch gtrans_v2_tiny --share-all-embeddings --criterion fused_probability --optimizer muon --bf16
    --store-ema --ema-fp32 --ema-update-freq 4 --cpu {SCHEDULE}"""
CACHE = RUNS / "speed/inductor"


def starting_seconds(*flags: str) -> float:
    before = sum(os.times()[:4])
    workers.update(*flags)
    return sum(os.times()[:4]) - before


def cold_starts(flags: dict[str, list[str]]) -> dict[str, float]:
    shutil.rmtree(CACHE, ignore_errors=True)
    with own_processes(flags) as pools:
        return {name: pool.submit(starting_seconds, *flags[name]).result() for name, pool in pools.items()}


def main() -> None:
    from gtrans_plugin.device import CPU_ENVIRONMENT  # late: the peers' processes import this module

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="measure the starts anew, though they are stored")
    store = Store.of(__file__, TABLES, parser.parse_args().again)
    # With one thread the C++ compiler is a child of the peer's process, whose time then includes it.
    settings = {"TORCHINDUCTOR_CACHE_DIR": CACHE, "TORCHINDUCTOR_COMPILE_THREADS": 1, **CPU_ENVIRONMENT}
    os.environ.update({name: str(value) for name, value in settings.items()})
    eager = [str(inputs.multi30k() / "data"), *OURS, *DEFAULT_MODEL.split()]
    flags = {"as it is": eager, "`--compile`": [*eager, "--compile"]}

    starts = store.measured("starts", partial(cold_starts, flags))
    peers: Peers = {name: partial(workers.updates, BATCHES, *own) for name, own in flags.items()}
    times = race(peers, rounds=7)
    rows: list[list[str]] = []
    for name, seconds in times.items():
        speed = "{1:.2f}x ({0:.2f} to {2:.2f})".format(*speed_quartiles(times, name)) if rows else "1.00x"
        rows.append([name, f"{statistics.median(seconds) / BATCHES:.3f}", speed, f"{starts[name]:.0f}"])
    store.record("compiling", ["Training", "Seconds an update", "Speed (quartiles)", "Start, seconds"], rows)


if __name__ == "__main__":
    main()
