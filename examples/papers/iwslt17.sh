#!/usr/bin/env bash
# IWSLT17 (Cettolo et al. 2017): one model between English and German, Italian, Dutch and Romanian. It needs a GPU.
#
#   bash examples/papers/iwslt17.sh gtrans|admin|post-ln|pre-ln [more flags for fairseq-train]
#
# It validates on dev2010 and tests on tst2010. LANGUAGES='de nl' takes fewer.
# shellcheck source=examples/papers/lib.sh
source "$(dirname "$0")/lib.sh"

six_layers "${1:-}" iwslt_de_en
read -ra languages <<< "${LANGUAGES:-de it nl ro}"
pairs=$(with_english "${languages[@]}")
run=$RUNS/iwslt17
use_venv

if ! is_prepared "$run/data"; then
  site=https://huggingface.co/datasets/IWSLT/iwslt2017/resolve/main/data/2017-01-trnmted/texts
  unpack $site/DeEnItNlRo/DeEnItNlRo/DeEnItNlRo-DeEnItNlRo.zip
  talks=$UNPACKED/DeEnItNlRo-DeEnItNlRo
  for other in "${languages[@]}"; do
    text=$run/text/$other-en
    corpus "$text/train" "$other" en "$talks/train.tags.$other-en".{"$other",en} --clean
    corpus "$text/valid" "$other" en "$talks/IWSLT17.TED.dev2010.$other-en".{"$other",en}.xml
    corpus "$text/test" "$other" en "$talks/IWSLT17.TED.tst2010.$other-en".{"$other",en}.xml
  done
  text="$run/text/{pair}"
  gtrans prepare --lang-pairs "$pairs" --vocab-size "${VOCAB_SIZE:-32000}" --destdir "$run/data" \
    --trainpref "$text/train" --validpref "$text/valid" --testpref "$text/test"
fi

train_multilingual "$run/data" "$run/$1" "$pairs" "${MODEL[@]}" "${SCHEDULE[@]}" "${@:2}"
score_directions "$run/data" "$run/$1" "$pairs"
