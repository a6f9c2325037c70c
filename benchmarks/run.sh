#!/usr/bin/env bash
# Runs a benchmark, prints its tables, and records them in benchmarks/results. What it trains stays under runs/.
#
#   bash benchmarks/run.sh BENCHMARK [the benchmark's flags]
#   bash benchmarks/run.sh docs        # rewrites the docs' tables and figures from benchmarks/results
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../examples/lib.sh"

names=() module=
for file in "$ROOT"/benchmarks/{docs.py,quality/*.py,speed/*.py}; do
  grep -q '^def main' "$file" || continue
  path=${file#"$ROOT"/} path=${path%.py}
  names+=("${path##*/}")
  if [[ ${path##*/} == "${1:-}" ]]; then module=${path//\//.}; fi
done
for file in "$ROOT"/benchmarks/experiments/*.yaml; do
  names+=("$(basename "$file" .yaml)")
  if [[ ${names[${#names[@]} - 1]} == "${1:-}" ]]; then module=benchmarks.quality.grids && set -- grids "$@"; fi
done
[[ $module ]] || die "usage: $0 $(IFS='|' && echo "${names[*]}") [flags]"
use_venv
use_extras test
GTRANS_RUNS=$RUNS PYTHONPATH=$ROOT${PYTHONPATH:+:$PYTHONPATH} exec python -m "$module" "${@:2}"
