#!/usr/bin/env bash
# The best Multi30k English-German model that we can train in two hours of one core: see docs/results.md.
# Scores are on lowercased, tokenised text, as the published ones are. Running it again resumes.
#
#   [SEED=2] bash examples/record.sh [more flags for fairseq-train]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

use_venv
run=$RUNS/record
fetch_multi30k_tokenised "$run/text"
is_prepared "$run/data" || gtrans prepare --source-lang en --target-lang de --vocab-size 5000 --destdir "$run/data" \
  --trainpref "$run/text/train.lc.norm.tok" --validpref "$run/text/val.lc.norm.tok" \
  --testpref "$run/text/test_2016_flickr.lc.norm.tok"

# The first epochs translate both ways, which delays overfitting.
if ! is_prepared "$run/both-ways"; then
  cat "$run/text/train.lc.norm.tok".{en,de} > "$run/text/both-ways.en"
  cat "$run/text/train.lc.norm.tok".{de,en} > "$run/text/both-ways.de"
  gtrans prepare --source-lang en --target-lang de --vocab "$run/data" --destdir "$run/both-ways" \
    --trainpref "$run/text/both-ways" --validpref "$run/text/val.lc.norm.tok"
fi
folders=  # fairseq takes one for each epoch
for epoch in {1..16}; do
  if ((epoch <= 5)); then folders+=$run/both-ways:; else folders+=$run/data:; fi
done

seed=${SEED:-1}
test=$run/text/test_2016_flickr.lc.norm.tok

# stage NAME DATA FLAGS...: trains along DECAY, and scores the result.
stage() {
  local checkpoints=$run/seed-$seed/$1 precision=
  if [[ ! -f $checkpoints/checkpoint_last.pt ]]; then  # a run that has begun keeps its own
    precision=$(python -c 'import sys; from gtrans_plugin.training.device import Device
print(*Device.find(sys.argv[1:]).precision_flags(sys.argv[1:]))' "${@:3}")
  fi
  train "$2" "$checkpoints" --arch gtrans_v2_tiny --dropout 0.25 --optimizer muon --weight-decay 0.1 "${DECAY[@]}" \
    --max-tokens 4096 --store-ema --ema-fp32 --ema-decay 0.988 --ema-update-freq 4 --save-interval-updates 250 \
    --seed "$seed" ${precision:+"$precision"} "${@:3}"
  # The moving average and the length penalty are chosen on the validation set.
  translate "$run/data" "$checkpoints/checkpoint_last.pt" "$test.en" "$checkpoints/test.de" --ema --lenpen 1.5 \
    --no-split-sentences
  score "$test.de" "$checkpoints/test.de" --tokenize none --force
}

decaying 2750 1.5e-2
[[ -f $run/seed-$seed/plain/test.de ]] || stage plain "${folders%:}" --warmup-updates 200 "$@"

# R-Drop doubles the cost of an update, so it waits until the model has begun to overfit.
decaying 1500 7e-3
stage rdrop "$run/data" --warmup-updates 50 --rdrop-alpha 3 \
  --finetune-from-model "$run/seed-$seed/plain/checkpoint_last.pt" "$@"
