"""The time that `gtrans train` says is left."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from gtrans_plugin.training.plan import Schedule
from gtrans_plugin.training.progress import Follower, Progress


@pytest.mark.parametrize(
    ("flags", "left"),
    [([], "at least 09:40 left, "), (["--max-update", "80"], "at least 01:00 left, "), (["--max-epoch", "1"], "")],
)
def test_the_least_time_left_ends_with_the_users_own_limit(flags, left, tmp_path):
    """At a second for each update, patience could end the run at update 600."""
    clock, training = SimpleNamespace(limit=None, spent=lambda: 0), SimpleNamespace(flags=flags, records=lambda _: [])
    with closing(Progress(clock)) as progress:
        follower = Follower(progress, training, "training", None, Schedule(validate_every=100, patience=5), tmp_path)
        for update in (10, 20):
            clock.spent = lambda seconds=update: seconds
            follower.read(f"now | INFO | train_inner | {json.dumps({'num_updates': update})}")
        assert progress.line() == f"{left}training update 20"
