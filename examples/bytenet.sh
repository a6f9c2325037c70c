#!/usr/bin/env bash
# A tiny ByteNet on Multi30k, German to English.
#
#   bash examples/bytenet.sh subwords|characters [more flags for fairseq-train]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

unit=${1:-}
[[ $unit == subwords || $unit == characters ]] || die "usage: $0 subwords|characters [flags]"
run=$RUNS/bytenet-$unit
use_venv

# Each --unfold-a and --unfold-b is what `gtrans prepare` prints.
if [[ $unit == subwords ]]; then
  prepare_multi30k "$run"
  decaying 2800 5e-3
  flags=(--unfold-a 1 --unfold-b 6)
else
  prepare_multi30k "$run" --source-lang de --target-lang en --characters
  decaying 4400 4e-3
  flags=(--unfold-a 1 --unfold-b 15 --inner-dim 64 --encoder-layers 10 --decoder-layers 10 --max-dilation 16
    --dropout 0 --label-smoothing 0)
fi

train "$run/data" "$run/checkpoints" --arch bytenet_tiny "${DECAY[@]}" "${flags[@]}" "${@:2}"
generate "$run/data" "$run/checkpoints/checkpoint_best.pt" "$run/test.en"
report "$run/data" de en "$run/test.en"
