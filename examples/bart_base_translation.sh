#!/usr/bin/env bash
# Multi30k German to English with the real BART, in the paper's two steps, and then with the same network from
# scratch for as long. The schedule is what one core can bear; a GPU should have many more UPDATES.
#
#   bash examples/bart_base_translation.sh BART_FOLDER [more flags for fairseq-train]
#
# The folder is from `gtrans import facebook/bart-base`.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 1)) || die "usage: $0 BART_FOLDER [flags]"
updates=${UPDATES:-450}
[[ $updates =~ ^[1-9][0-9]*$ ]] || die "UPDATES must be a whole number above 0, not '$updates'"
run=$RUNS/bart-base-translation
use_venv
prepare_multi30k "$run" --source-lang de --target-lang en --vocab-size 3000 --target-vocab "$1"

common=(--arch bart_translation --source-layers 2 --source-embed-dim 256 --source-ffn-embed-dim 512
  --source-attention-heads 4 --criterion fused_probability --label-smoothing 0.1 --dropout 0 --clip-norm 1
  --max-tokens 192 --max-tokens-valid 2048 --no-epoch-checkpoints --distributed-world-size 1)

# By the second step the rate has fallen to one that BART's own weights bear.
decaying "$updates" 1e-3
fit "$run/data" "$run/pretrained" --tune-after $((updates * 9 / 10)) "${DECAY[@]}" "${common[@]}" \
  -- --pretrained-bart "$1" ${UPDATES:+--max-update "$updates" --total-num-update "$updates"} "${@:2}"

# fairseq's `wall` counts the whole seconds of a run, over all its restarts.
hours=$(awk '/\| train \|/ { wall = $NF } END { print (wall + 1) / 3600 }' "$run/pretrained/train.log")
fit "$run/data" "$run/scratch" --lr-scheduler timed --lr 2e-4 --warmup-updates $((updates / 10)) "${common[@]}" \
  -- --stop-time-hours "$hours" "${@:2}"

for start in pretrained scratch; do
  translate "$run/data" "$run/$start/checkpoint_best.pt" "$run/data/test.de-en.de.txt" "$run/$start/test.en" \
    --max-len-a 1.2 --max-len-b 10
  echo "$start:"
  report "$run/data" de en "$run/$start/test.en"
done
