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

# The rate falls to zero by the last update, or sooner on a machine that would otherwise need more than two hours.
flags=(--arch gtrans_v2_quick --encoder-layers 4 --decoder-layers 3 --source-fusion lexical --counted-embeddings
  --dropout 0.2 --optimizer muon --weight-decay 0.1 --max-tokens 4096 --lr-scheduler timed --lr 7e-3
  --warmup-updates 200 --max-update 8000 --stop-time-hours 1.95 --store-ema --ema-decay 0.997
  --task augmented_translation --distributed-world-size 1)
# The model first learns both directions. R-Drop doubles the cost of an update, so it waits for the wanted one alone.
first_epochs=24
train "$run/data" "$run/checkpoints" "${flags[@]}" --both-directions 0.9 --max-epoch "$first_epochs" -- "$@"
# A run that had another limit in its checkpoint was past that point, and has just gone on to its end.
limit=$(epoch_limit "$run/checkpoints")
if ((limit == first_epochs)); then
  train "$run/data" "$run/checkpoints" "${flags[@]}" -- --both-directions 0 --rdrop-alpha 3 --max-epoch 58 "$@"
fi

# The moving average and the length penalty are chosen on the validation set.
test=$run/text/test_2016_flickr.lc.norm.tok
translate "$run/data" "$run/checkpoints/checkpoint_last.pt" "$test.en" "$run/test.de" --ema --lenpen 1
score de "$test.de" "$run/test.de" --tokenize none
