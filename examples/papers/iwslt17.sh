#!/usr/bin/env bash
# IWSLT17 (Cettolo et al. 2017): one model between English and German, Italian, Dutch and Romanian. It needs a GPU.
#
#   bash examples/papers/iwslt17.sh gtrans|admin|post-ln|pre-ln [more flags for fairseq-train]
#
# It validates on dev2010 and tests on tst2017. LANGUAGES='de nl' takes fewer.
# The test set has no direct link: save 2017-01-mted-test.tgz from https://wit3.fbk.eu/2017-01-b in runs/archives.
# TEST_SET=tst2010 takes the one that comes with the training data instead.
# shellcheck source=examples/papers/lib.sh
source "$(dirname "$0")/lib.sh"

six_layers "${1:-}" iwslt_de_en
read -ra languages <<< "${LANGUAGES:-de it nl ro}"
pairs=$(with_english "${languages[@]}")
run=$RUNS/iwslt17
test_set=${TEST_SET:-tst2017}
[[ $test_set =~ ^tst201[07]$ ]] || die "TEST_SET is tst2017 or tst2010, not '$test_set'"
use_venv

# test_2017 SOURCE TARGET: the path of that direction's source text. Its translation is the other direction's.
test_2017() {
  tar -xf "$UNPACKED/2017-01-mted-test/texts/$1/$2/$1-$2.tgz" -C "$UNPACKED"
  echo "$UNPACKED/$1-$2/IWSLT17.TED.tst2017.mltlng.$1-$2.$1.xml"
}

if ! is_current "$run/data" "LANGUAGES=$pairs" "TEST_SET=$test_set" "VOCAB_SIZE=${VOCAB_SIZE:-40000}"; then
  if [[ $test_set == tst2017 ]]; then
    [[ -f $ARCHIVES/2017-01-mted-test.tgz ]] ||
      die "save 2017-01-mted-test.tgz from https://wit3.fbk.eu/2017-01-b in $ARCHIVES, or set TEST_SET=tst2010"
    unpack 2017-01-mted-test.tgz
  fi
  site=https://huggingface.co/datasets/IWSLT/iwslt2017/resolve/main/data/2017-01-trnmted/texts
  unpack $site/DeEnItNlRo/DeEnItNlRo/DeEnItNlRo-DeEnItNlRo.zip
  talks=$UNPACKED/DeEnItNlRo-DeEnItNlRo
  for other in "${languages[@]}"; do
    text=$run/text/$other-en
    corpus "$text/train" "$other" en "$talks/train.tags.$other-en".{"$other",en} --clean
    corpus "$text/valid" "$other" en "$talks/IWSLT17.TED.dev2010.$other-en".{"$other",en}.xml
    tests=("$talks/IWSLT17.TED.tst2010.$other-en".{"$other",en}.xml)
    if [[ $test_set == tst2017 ]]; then tests=("$(test_2017 "$other" en)" "$(test_2017 en "$other")"); fi
    corpus "$text/test" "$other" en "${tests[@]}"
  done
  text="$run/text/{pair}"
  gtrans prepare --overwrite --lang-pairs "$pairs" --vocab-size "${VOCAB_SIZE:-40000}" --destdir "$run/data" \
    --trainpref "$text/train" --validpref "$text/valid" --testpref "$text/test"
  record_inputs "$run/data"
fi

train_multilingual "$run/data" "$run/$1" "$pairs" "${MODEL[@]}" "${SCHEDULE[@]}" -- "${@:2}"
score_directions "$run/data" "$run/$1" "$pairs" | with_mean . 'mean BLEU'
