"""Experiments whose jobs are forked from the server in `forks.py`, and a mock of SLURM that runs them here."""

import os
import shlex

from .commands import SCHEDULE, SMALL, forking_environment

FLAGS = " ".join(f"{SCHEDULE} {SMALL} --train-subset test --max-tokens 200 --warmup-updates 2 --log-interval 2".split())
FLAGS = FLAGS.replace("--log-format json", "--cpu --fp32")

# Each is a shell script. A job is a process in the background, and `state.N` holds what sacct says of it.
SLURM = {
    "sbatch": """grep -q partition=missing "$1" && { echo "sbatch: error: invalid partition" >&2; exit 1; }
        echo "$1" >> "$CLUSTER/submitted"; id=$(wc -l < "$CLUSTER/submitted"); cp "$1" "$CLUSTER/script.$id"
        echo PENDING > "$CLUSTER/state.$id"
        [ -e "$CLUSTER/full" ] || node "$id" > "$CLUSTER/log" 2>&1 < /dev/null &
        echo "Submitted batch job $id" """,
    "node": """echo RUNNING > "$CLUSTER/state.$1"
        SLURM_JOB_ID=$1 bash "$CLUSTER/script.$1" && state=COMPLETED || state=FAILED
        echo $state > "$CLUSTER/state.$1" """,
    "srun": """for folder; do :; done; exec "$FORKED_PYTHON" "$CLUSTER/task.py" "$folder" """,
    "sacct": """echo 'JobID|State|NodeList'
        for file in "$CLUSTER"/state.*; do echo "${file##*.}|$(cat "$file")|here"; done""",
    "scancel": """echo CANCELLED > "$CLUSTER/state.$1" """,
}


def with_forked_jobs(folder, in_each_job=""):
    """Returns Python for `gtrans experiment` to run first."""
    (script := folder / "forked_job.py").write_text(
        f"import runpy\n{in_each_job}\nrunpy.run_module('gtrans_plugin.experiment.worker', run_name='__main__')"
    )
    worker = [str(forking_environment() / "bin/python"), str(script)]
    return f"import gtrans_plugin.experiment.pools as pools; pools.WORKER = {worker}"


def mock_slurm(cluster):
    """Returns the variables under which SLURM's programs are the mocks. No job starts while `cluster/full` exists."""
    cluster.mkdir()
    for name, script in SLURM.items():
        (cluster / name).write_text(f"#!/bin/sh\nCLUSTER={shlex.quote(str(cluster))}\n{script}\n")
        (cluster / name).chmod(0o755)
    task = "from submitit.core.submission import submitit_main; submitit_main()"
    (cluster / "task.py").write_text(f"{with_forked_jobs(cluster)}\n{task}")
    path = os.pathsep.join([str(cluster), os.environ["PATH"]])
    return {"PATH": path, "FORKED_PYTHON": str(forking_environment() / "bin/python")}
