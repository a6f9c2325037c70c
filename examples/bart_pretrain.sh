#!/usr/bin/env bash
# Pretrains a tiny BART, and leaves a model folder for the other BART recipes in OUTPUT_DIR/model.
#
#   bash examples/bart_pretrain.sh multi30k [more flags for fairseq-train]
#   bash examples/bart_pretrain.sh LANG TRAIN VALID OUTPUT_DIR [more flags]
#
# TRAIN.LANG and VALID.LANG hold a sentence on each line, and a blank line after each document.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

use_venv
if [[ ${1:-} == multi30k ]]; then
  run=$RUNS/bart-tiny
  prepare_multi30k "$run" --source-lang en --vocab-size 3000
  samples=(--sample-break-mode eos)  # each caption stands alone
  shift
else
  (($# >= 4)) || die "usage: $0 multi30k [flags], or $0 LANG TRAIN VALID OUTPUT_DIR [flags]"
  run=$4
  claim_folder 'model/*'
  prepare "$run/data" --source-lang "$1" --trainpref "$2" --validpref "$3" --vocab-size "${VOCAB_SIZE:-8000}"
  samples=(--tokens-per-sample 128)
  shift 4
fi

decaying 2000 2e-3
fit "$run/data" "$run/checkpoints" --task bart_denoising --arch bart_tiny --criterion cross_entropy --clip-norm 1 \
  --dropout 0.1 --final-without-dropout 0.1 "${DECAY[@]}" "${samples[@]}" -- "$@"
gtrans export "$run/data" --path "$run/checkpoints/checkpoint_best.pt" --output "$run/model" --overwrite
