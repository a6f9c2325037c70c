#!/usr/bin/env bash
# IWSLT14 German to English (Cettolo et al. 2014), tokenised, lowercased and split as fairseq has it. It needs a GPU.
#
#   bash examples/papers/iwslt14.sh gtrans|admin|post-ln|pre-ln [more flags for fairseq-train]
# shellcheck source=examples/papers/lib.sh
source "$(dirname "$0")/lib.sh"

six_layers "${1:-}" iwslt_de_en
run=$RUNS/iwslt14
use_venv

if ! is_current "$run/data" "VOCAB_SIZE=${VOCAB_SIZE:-10000}"; then
  use_extras moses
  unpack https://dl.fbaipublicfiles.com/fairseq/data/iwslt14/de-en.tgz
  corpus "$run/text/train" de en "$UNPACKED"/de-en/train.tags.de-en.{de,en} --like-fairseq --lowercase --clean \
    --hold-out 23 "$run/text/valid"
  corpus "$run/text/test" de en --like-fairseq --lowercase \
    "$UNPACKED"/de-en/IWSLT14.{TED.dev2010,TEDX.dev2012,TED.tst2010,TED.tst2011,TED.tst2012}.de-en.{de,en}.xml
  gtrans prepare --overwrite --source-lang de --target-lang en --vocab-size "${VOCAB_SIZE:-10000}" \
    --trainpref "$run/text/train" --validpref "$run/text/valid" --testpref "$run/text/test" --destdir "$run/data"
  record_inputs "$run/data"
fi
sizes=$(for split in train valid test; do wc -l < "$run/text/$split.de"; done | xargs)
[[ $sizes == '160239 7283 6750' ]] ||
  say "The splits have $sizes pairs, and fairseq's have 160239 7283 6750: the score is not comparable with published ones"

if [[ $1 == admin ]]; then
  SCHEDULE+=(--optimizer radam --lr 7e-4 --warmup-updates 6000 --max-epoch 90 "${ADMIN_DROPOUT[@]}")
fi

train "$run/data" "$run/$1" "${MODEL[@]}" "${SCHEDULE[@]}" -- "${@:2}"
translate "$run/data" "$run/$1/checkpoint_best.pt" "$run/text/test.de" "$run/$1/test.en" --beam 8
score en "$run/text/test.en" "$run/$1/test.en" --tokenize none
