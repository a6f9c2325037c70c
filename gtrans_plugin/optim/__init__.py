"""torch's optimisers, under fairseq's `--optimizer`, and a schedule for them."""

import fairseq  # noqa: F401  (first: see registration.py)

from .adam import FusedAdamOptimizer, RAdamOptimizer
from .muon import MuonOptimizer
from .timed import TimedSchedule

__all__ = ["FusedAdamOptimizer", "MuonOptimizer", "RAdamOptimizer", "TimedSchedule"]
