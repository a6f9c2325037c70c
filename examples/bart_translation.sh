#!/usr/bin/env bash
# Multi30k German to English, with a new German encoder in front of an English BART.
#
#   bash examples/bart_translation.sh fixed|tuned|scratch BART_FOLDER [more flags for fairseq-train]
#
# The folder is from bart_pretrain.sh or `gtrans import`. `fixed` is the paper's first step alone, `tuned` goes on
# to the second, and `scratch` takes only the folder's vocabulary, for the tiny size without pretraining.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 2)) || die "usage: $0 fixed|tuned|scratch BART_FOLDER [flags]"
case $1 in
  fixed) model=(--arch bart_translation_tiny) flags=(--pretrained-bart "$2") ;;
  tuned) model=(--arch bart_translation_tiny --tune-after 500) flags=(--pretrained-bart "$2") ;;
  scratch) model=(--arch bart_translation_tiny) flags=() ;;
  *) die "the first argument is fixed, tuned or scratch, not '$1'" ;;
esac
run=$RUNS/bart-$1
use_venv
prepare_multi30k "$run" --source-lang de --target-lang en --vocab-size 3000 --target-vocab "$2"

decaying 1200 2e-3
fit "$run/data" "$run/checkpoints" "${model[@]}" --criterion fused_probability --label-smoothing 0.1 --clip-norm 1 \
  "${DECAY[@]}" -- ${flags[@]+"${flags[@]}"} "${@:3}"
translate "$run/data" "$run/checkpoints/checkpoint_best.pt" "$run/data/test.de-en.de.txt" "$run/test.en"
report "$run/data" de en "$run/test.en"
