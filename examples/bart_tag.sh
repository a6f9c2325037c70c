#!/usr/bin/env bash
# Fine-tunes BART to find WNUT 2017's named entities, and leaves a model folder for `gtrans label`.
#
#   bash examples/bart_tag.sh BART_FOLDER [more flags for fairseq-train]
#
# The folder is from `gtrans import facebook/bart-base`. For one from bart_pretrain.sh, add --arch bart_tiny.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 1)) || die "usage: $0 BART_FOLDER [flags]"
run=$RUNS/wnut17
use_venv
use_extras bart
say "WNUT 2017 (Derczynski et al. 2017), CC BY 4.0"
fetch wnut17 leondz/emerging_entities_17/e52a2d2a71ac1a051ca2d532eef28653c5c02603 "$run/corpus"
mkdir -p "$run/data"
cp "$run/corpus/wnut17train.conll" "$run/data/train.conll"
cp "$run/corpus/emerging.dev.conll" "$run/data/valid.conll"
cp "$run/corpus/emerging.test.annotated" "$run/data/test.conll"

decaying 330 1e-4
fit "$run/data" "$run/checkpoints" --task token_classification --criterion token_classification --arch bart_base \
  --clip-norm 1 --weight-decay 0.01 "${DECAY[@]}" --max-tokens 640 \
  -- --vocab "$1" --finetune-from-model "$1/model.pt" "${@:2}"
gtrans export "$1" --path "$run/checkpoints/checkpoint_last.pt" --output "$run/model" --overwrite

for split in valid test; do
  say "Entities of the $split set"
  label "$run/model" "$run/data/$split.conll" "$run/$split.conll" --input-format conll
  python "$ROOT/examples/bart_score.py" entities "$run/$split.conll" "$run/data/$split.conll" "$run/data/train.conll"
done
