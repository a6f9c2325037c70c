#!/usr/bin/env bash
# Proves the GPU path, one part at a time. With --output benchmarks/results/gpu, the docs can show the results.
#
#   bash benchmarks/gpu.sh tests|speed|quality [--rehearse] [--only NAME...] [--output DIR]
#   bash benchmarks/gpu.sh table [--rehearse] [--output DIR]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../examples/lib.sh"

[[ ${1:-} =~ ^(tests|speed|quality|table)$ ]] ||
  die "usage: $0 tests|speed|quality|table [--rehearse] [--only NAME...] [--output DIR]"
use_venv
if [[ $1 == tests ]]; then use_extras test; fi
GTRANS_RUNS=$RUNS PYTHONPATH=$ROOT${PYTHONPATH:+:$PYTHONPATH} exec python -m benchmarks.gpu "$@"
