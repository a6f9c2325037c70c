"""Times peers against each other. Each has a process of its own, and they take turns after a warm-up."""

import multiprocessing
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager

from . import workers

Peers = dict[str, Callable[[], float]]  # each does one piece of work and returns its seconds; the first is the baseline
Pools = Mapping[str, ProcessPoolExecutor]
Times = dict[str, list[float]]  # each peer's seconds in each round

METHOD = """Each engine runs in its own process, and they take turns after a warm-up. A speed is the median of the
    rounds' ratios to the first row. The stock peers never import this package."""


@contextmanager
def own_processes(names: Iterable[str]) -> Iterator[Pools]:
    """Starts a process for each peer, so that none has another's imports or memory."""
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        yield {name: stack.enter_context(ProcessPoolExecutor(1, spawn, workers.set_up)) for name in names}


def take_turns(pools: Pools, peers: Peers, rounds: int, warm_up: int) -> Times:
    times = [{name: pools[name].submit(work).result() for name, work in peers.items()} for _ in range(warm_up + rounds)]
    return {name: [one_round[name] for one_round in times[warm_up:]] for name in peers}


def race(peers: Peers, rounds: int, warm_up: int = 1) -> Times:
    with own_processes(peers) as pools:
        return take_turns(pools, peers, rounds, warm_up)


def speed_quartiles(times: Times, name: str) -> list[float]:
    """Returns those of the rounds' ratios, which a slow spell of the machine moves less than it moves the times."""
    ratios = [first / own for first, own in zip(next(iter(times.values())), times[name], strict=True)]
    return statistics.quantiles(ratios, method="inclusive")


def speed_cell(times: Times, name: str) -> str:
    """Shows the baseline's seconds, or another peer's speed."""
    if name == next(iter(times)):
        return f"{statistics.median(times[name]):.3g} s"
    return f"{speed_quartiles(times, name)[1]:.2f}x"


def speed_rows(*races: Times) -> list[list[str]]:
    """Gives a row for each peer, with a cell for each race."""
    return [[name, *(speed_cell(times, name) for times in races)] for name in races[0]]
