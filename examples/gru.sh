#!/usr/bin/env bash
# A tiny GRU encoder-decoder on Multi30k, German to English.
#
#   bash examples/gru.sh [more flags for fairseq-train]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

run=$RUNS/gru
use_venv
prepare_multi30k "$run"
decaying 3400 4e-3
train "$run/data" "$run/checkpoints" --arch gru_encdec_tiny "${DECAY[@]}" --clip-norm 1 -- "$@"
generate "$run/data" "$run/checkpoints/checkpoint_best.pt" "$run/test.en"
report "$run/data" de en "$run/test.en"
