#!/usr/bin/env bash
# Trains on several GPUs of one node, or of several. It has run on CPUs only, not yet on such hardware.
#
#   bash examples/ranks.sh DATA SAVE_DIR --arch gtrans_base --lr 7e-4 --max-tokens 4096 [more flags]
#
# RANKS is the number of processes on each node (default: one for each GPU). For several nodes, run it on each with
# NODES, NODE_RANK (from 0) and MASTER_ADDR set, and DATA and SAVE_DIR on a shared disk; slurm.sh does that.
# Without GPUs, set RANKS and add --distributed-backend gloo.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 3)) || die "usage: $0 DATA SAVE_DIR FLAGS..."
use_venv
STARTER=(torchrun --nproc-per-node "${RANKS:-gpu}" --nnodes "${NODES:-1}" --node-rank "${NODE_RANK:-0}"
  --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${MASTER_PORT:-29500}" --no-python fairseq-train)
train "$1" "$2" -- "${@:3}"
