"""A seeded part of `benchmarks/kills.py`."""

from itertools import islice

import pytest
from support.faults import NO_EXCHANGE, Job, build_inputs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def inputs(once):
    return once("faults", build_inputs)


@pytest.mark.parametrize("name", ["prepare", "train", "average", "export"])
def test_kills_and_a_full_disk_lose_nothing(inputs, name, tmp_path):
    job = Job(inputs, name).set_up(tmp_path)
    assert sum(job.survives(*fault) for fault in islice(job.random_kills(1), 3)) > 0
    assert sum(job.survives("full", event) for event in {2, job.events["full"] // 3 + 1, job.events["full"]}) > 0


def test_where_folders_cannot_be_exchanged_old_and_new_files_never_meet(inputs, tmp_path):
    job = Job(inputs, "prepare").set_up(tmp_path)
    events = job.attempt("kill", 0, before=NO_EXCHANGE).err.count("event\n")
    assert all(job.survives("kill", events - back, before=NO_EXCHANGE) for back in (5, 30))
