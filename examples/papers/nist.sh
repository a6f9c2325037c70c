#!/usr/bin/env bash
# Chinese to English on your own copy of the LDC's corpora and NIST test sets, which are licensed. It needs a GPU.
#
#   bash examples/papers/nist.sh gtrans|admin|post-ln|pre-ln FOLDER [more flags for fairseq-train]
#
# FOLDER holds plain text, one sentence a line: train.zh, train.en, and for each set mtNN.zh with its four references,
# mtNN.en0 to mtNN.en3. It validates on mt06 with its first reference, unless there are valid.zh and valid.en.
# BLEU ignores case, as is usual for these sets, and its mean leaves mt06 out.
# shellcheck source=examples/papers/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 2)) || die "usage: $0 gtrans|admin|post-ln|pre-ln FOLDER [flags]"
six_layers "$1" base
run=$RUNS/nist
tests=("$2"/mt*.zh)
for source in "${tests[@]}"; do
  for file in "$source" "${source%.zh}".en{0..3}; do [[ -f $file ]] || die "there is no file $file"; done
done
use_venv

inputs=("FOLDER=$(checksum "$2"/{train,valid}.{zh,en}{,.gz} "$2"/mt*.{zh,en0})" "VOCAB_SIZE=${VOCAB_SIZE:-40000}")
if ! is_current "$run/data" "${inputs[@]}"; then
  valid=$2/valid files=()
  if [[ ! -f $valid.zh ]]; then
    [[ -f $2/mt06.zh ]] || die "there is no file $2/mt06.zh to validate on"
    valid=$run/text/mt06
    corpus "$valid" zh en "$2"/mt06.{zh,en0}
  fi
  # The test sets are given too, so that their sentences are left out of training.
  for source in "${tests[@]}"; do files+=("$source" "${source%.zh}.en0"); done
  corpus "$run/text/test" zh en "${files[@]}"
  gtrans prepare --overwrite --source-lang zh --target-lang en --trainpref "$2/train" --validpref "$valid" \
    --testpref "$run/text/test" --vocab-size "${VOCAB_SIZE:-40000}" --character-coverage 0.9995 --destdir "$run/data"
  record_inputs "$run/data"
fi
train "$run/data" "$run/$1" "${MODEL[@]}" "${SCHEDULE[@]}" --update-freq 4 -- "${@:3}"
for source in "${tests[@]}"; do
  name=$(basename "$source" .zh)
  translate "$run/data" "$run/$1/checkpoint_best.pt" "$source" "$run/$1/$name.en" --beam 8
  echo "$name"
  score en "$2/$name.en0" "$run/$1/$name.en" --lowercase --reference="$2/$name".en{1..3}
done | with_mean '^mt([^0]|0[^6])' 'mean BLEU'
