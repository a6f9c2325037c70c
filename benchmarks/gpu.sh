#!/usr/bin/env bash
# Measures a GPU, one part at a time. With --output benchmarks/results/gpu, the docs can show the results.
#
#   bash benchmarks/gpu.sh train|speed|decoding|ranks|tests|quality [--rehearse] [--only NAME...] [--output DIR]
#   bash benchmarks/gpu.sh table [--rehearse] [--output DIR]
#   PYTHON=python3.12 bash benchmarks/gpu.sh bundle DIR [more requirements]    # for a machine with no network
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../examples/lib.sh"

PARTS='train|speed|decoding|ranks|tests|quality|table'
MOST_BUNDLE_MB=60

# Packs the last commit, the wheels that it needs beside torch and numpy, and the corpora.
bundle() {
  local folder=$1 corpora=() name bytes
  [[ -z $(ls -A "$folder" 2> /dev/null) ]] || die "$folder holds other files; give a new folder"
  for name in multi30k/raw/{train,val,test_2016_flickr}.{de,en} sorbian/{train,devel,devel_test}.hsb-de.{hsb,de} \
    newstest2014/newstest2014.{de,en}; do
    if [[ -f ${GTRANS_DATA:-}/$name.gz ]]; then name+=.gz; fi
    [[ -f ${GTRANS_DATA:-}/$name ]] || die "set GTRANS_DATA to a folder that holds $name"
    corpora+=("$name")
  done
  bash "$ROOT/examples/wheelhouse.sh" "$folder/wheels" "${@:2}" > /dev/null
  "${PYTHON:-python3}" "$ROOT/benchmarks/gpu/slim.py" "$folder"/wheels/fairseq-*.whl
  git -C "$ROOT" archive HEAD | tar -x -C "$folder"
  mkdir "$folder/data"
  tar -c -h -C "$GTRANS_DATA" "${corpora[@]}" | tar -x -C "$folder/data"
  bytes=$(find "$folder" -type f -exec cat {} + | wc -c)
  say "$folder holds $((bytes / 1000000)).$((bytes / 100000 % 10)) MB"
  (($# > 1 || bytes < MOST_BUNDLE_MB * 1000000)) || die "that is over the bundle's limit of $MOST_BUNDLE_MB MB"
}

if [[ ${1:-} == bundle && ${2:--} != -* ]]; then
  bundle "${@:2}"
  exit
fi
[[ ${1:-} =~ ^($PARTS)$ ]] || die "usage: $0 $PARTS [--rehearse] [--only NAME...] [--output DIR], or bundle DIR"
use_venv
if [[ $1 == tests ]]; then use_extras test; fi
GTRANS_RUNS=$RUNS PYTHONPATH=$ROOT${PYTHONPATH:+:$PYTHONPATH} exec python -m benchmarks.gpu "$@"
