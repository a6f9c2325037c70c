#!/usr/bin/env bash
# Fine-tunes BART to judge CoLA's sentences, under fairseq's sentence_prediction task, and leaves a model folder
# for `gtrans label`.
#
#   bash examples/bart_classify.sh BART_FOLDER [more flags for fairseq-train]
#
# The folder is from `gtrans import facebook/bart-base`. For one from bart_pretrain.sh, add --arch bart_tiny.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 1)) || die "usage: $0 BART_FOLDER [flags]"
run=$RUNS/cola
use_venv
use_extras bart
say "CoLA (Warstadt et al. 2019)"
fetch cola nyu-mll/CoLA-baselines/dd095d3646ed05a315280aaa8ed4ec84ba435b3e/acceptability_corpus/cola_public/raw \
  "$run/corpus"
python "$ROOT/examples/extract.py" cola "$run/corpus" "$run/text"
splits=(--trainpref "$run/text/train" --validpref "$run/text/valid")
prepare "$run/data/input0" --source-lang source --vocab "$1" "${splits[@]}"
prepare "$run/data/label" --source-lang target --characters "${splits[@]}"

# The text is in order of length, and --no-shuffle keeps like lengths together. The batches are still shuffled.
decaying 500 3e-5
fit "$run/data" "$run/checkpoints" --task sentence_prediction --num-classes 2 --init-token 0 --add-prev-output-tokens \
  --arch bart_base --criterion sentence_prediction --weight-decay 0.01 \
  --best-checkpoint-metric accuracy --maximize-best-checkpoint-metric "${DECAY[@]}" --batch-size 32 --no-shuffle \
  -- --finetune-from-model "$1/model.pt" "${@:2}"
gtrans export "$run/data" --path "$run/checkpoints/checkpoint_best.pt" --output "$run/model" --overwrite

say "On CoLA's in-domain development set"
label "$run/model" "$run/text/test.source" "$run/test.labels"
python "$ROOT/examples/bart_score.py" classes "$run/test.labels" "$run/text/test.target" "$run/text/train.target"
