#!/usr/bin/env bash
# ranks.sh on each node of a SLURM job. It has not yet run on a cluster.
#
#   sbatch --nodes 2 --gpus-per-node 8 examples/slurm.sh DATA SAVE_DIR FLAGS...
#
# Submit it from the checkout, once .venv is there or the package is installed. A job that is requeued resumes.
#SBATCH --ntasks-per-node 1
#SBATCH --exclusive
#SBATCH --requeue
set -euo pipefail

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export MASTER_ADDR NODES=$SLURM_JOB_NUM_NODES
# shellcheck disable=SC2016  # each node expands its own number
srun bash -c 'NODE_RANK=$SLURM_NODEID exec bash "$0" "$@"' "$SLURM_SUBMIT_DIR/examples/ranks.sh" "$@"
