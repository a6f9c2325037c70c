#!/usr/bin/env bash
# Proves the GPU path, one part at a time: see docs/gpu.md.
#
#   bash benchmarks/gpu.sh tests|speed|quality [--rehearse] [--only NAME...] [--output DIR]
#   bash benchmarks/gpu.sh table [--rehearse] [--output DIR]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../examples/lib.sh"

[[ ${1:-} =~ ^(tests|speed|quality|table)$ ]] ||
  die "usage: $0 tests|speed|quality|table [--rehearse] [--only NAME...] [--output DIR]"
use_venv
if [[ $1 == tests ]]; then use_extras test; fi
exec python "$ROOT/benchmarks/gpu.py" "$RUNS" "$@"
