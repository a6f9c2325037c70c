#!/usr/bin/env bash
# The best Multi30k English-German model that we can train in two hours on a CPU.
# Scores are on lowercased, tokenised text, as the published ones are. Running it again resumes.
#
#   bash examples/record.sh [more flags for fairseq-train]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

use_venv
run=$RUNS/record
fetch_multi30k_tokenised "$run/text"
prepare "$run/data" --source-lang en --target-lang de --vocab-size 5000 \
  --trainpref "$run/text/train.lc.norm.tok" --validpref "$run/text/val.lc.norm.tok" \
  --testpref "$run/text/test_2016_flickr.lc.norm.tok"

flags=(--arch admin_tiny --dropout 0.2 --optimizer muon --weight-decay 0.1 --max-tokens 4096
  --lr-scheduler polynomial_decay --lr 5e-3 --warmup-updates 200 --total-num-update 4500
  --store-ema --ema-decay 0.997 --distributed-world-size 1)
# R-Drop doubles the cost of an update, so it waits until the model starts to overfit.
train "$run/data" "$run/checkpoints" "${flags[@]}" --max-epoch 15 -- "$@"
train "$run/data" "$run/checkpoints" "${flags[@]}" -- --max-epoch 30 --rdrop-alpha 3 "$@"

# The moving average and the length penalty are chosen on the validation set.
test=$run/text/test_2016_flickr.lc.norm.tok
translate "$run/data" "$run/checkpoints/checkpoint_last.pt" "$test.en" "$run/test.de" --ema --lenpen 1.5
score de "$test.de" "$run/test.de" --tokenize none
