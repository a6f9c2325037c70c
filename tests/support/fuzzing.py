"""Seeded tests of parsers, which `GTRANS_FUZZ_SECONDS` turns into longer ones with fresh input."""

import functools
import os
import tempfile
import time
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

SECONDS = float(os.environ.get("GTRANS_FUZZ_SECONDS", 0))


def fuzzed(*strategies):
    def decorate(check):
        cases = 0

        @given(st.tuples(*strategies))
        def seeded(arguments):
            nonlocal cases
            cases += 1
            check(*arguments)

        def test():
            if not SECONDS:
                return seeded()
            fresh = settings(max_examples=500, derandomize=False, suppress_health_check=list(HealthCheck))(seeded)
            end = time.monotonic() + SECONDS
            while time.monotonic() < end:
                fresh()
            print(f"\n{check.__name__}: {cases} cases")

        return test

    return decorate


def soup(*pieces, size=25):
    """Text that is mostly made of a format's own marks."""
    piece = st.one_of(st.sampled_from(pieces), st.sampled_from(pieces), st.sampled_from("ab \n"), st.text(max_size=2))
    return st.lists(piece, max_size=size).map("".join)


@functools.cache
def scratch():
    return tempfile.TemporaryDirectory()


def saved(name, content):
    path = Path(scratch().name, name)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
