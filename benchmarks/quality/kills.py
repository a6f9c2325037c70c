"""Kills the commands that write at random moments, and fills the disk at each of their writes.

After each fault the output must be all old or all new, the user's own file must be there, and the same command must
finish with the result of an undisturbed run and no leftovers. A failure ends the benchmark.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from ..paths import ROOT
from ..store import Store

TABLES = {
    "kills": """Each command runs over its own earlier output, beside a file of the user's. It gets SIGKILL at, or a few
        milliseconds after, a random change to the disk. The system also refuses to grow any file from each write on.
        After each fault the output must be all old or all new, and the same command must then give an undisturbed run's
        result and leave nothing behind."""
}
SHARES = {"prepare": 0.35, "train": 0.15, "average": 0.15, "export": 0.2, "export onnx": 0.05, "export file": 0.1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=300, help="in all; one that comes too late does not count")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    sys.path.append(str(ROOT / "tests"))
    from support.faults import Job, build_inputs

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        build_inputs(inputs := Path(scratch).resolve() / "inputs")
        for name, share in SHARES.items():
            job = Job(inputs, name).set_up(inputs.parent / name)
            kills, faults = 0, job.random_kills(args.seed)
            while kills < round(share * args.kills):
                kills += job.survives(*next(faults))
            failed = sum(job.survives("full", event) for event in range(1, job.events["full"] + 1))
            rows.append([f"`{name}`", str(kills), str(job.events["full"]), str(failed)])
            print(*rows[-1], file=sys.stderr)
    header = ["Command", "Kills survived", "Writes at which the disk filled", "Of those, ended with an error"]
    Store.of(__file__, TABLES).record("kills", header, rows)


if __name__ == "__main__":
    main()
