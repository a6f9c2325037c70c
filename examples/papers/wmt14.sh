#!/usr/bin/env bash
# WMT14 English to German or French (Bojar et al. 2014), validated on newstest2013. It needs several GPUs.
#
#   bash examples/papers/wmt14.sh de|fr gtrans|admin|bytenet [more flags for fairseq-train]
#
# gtrans is 60L-36L, admin is 60L-12L, and bytenet reads and writes characters; each as its paper has it.
# shellcheck source=examples/papers/lib.sh
source "$(dirname "$0")/lib.sh"

usage="usage: $0 de|fr gtrans|admin|bytenet [flags]"
[[ ${1:-} == de || ${1:-} == fr ]] || die "$usage"
language=$1 run=$RUNS/wmt14-en-$1
data=$run/data
units=(--vocab-size "${VOCAB_SIZE:-40000}")
case ${2:-} in
  gtrans)
    deep_model gtrans
    MODEL+=(--residual post --decoder-group-type dense --max-epoch 100 --max-update 100000)
    search=(--beam 8 --lenpen 0 --no-repeat-ngram-size 4)
    ;;
  admin)
    deep_model admin
    MODEL+=(--admin-init profile)
    [[ $language == de ]] || MODEL+=(--lr 7e-4 --warmup-updates 8000)
    search=(--beam 4 --lenpen 0.6)
    ;;
  bytenet)
    data=$run/characters
    units=(--characters --character-coverage 0.9999)
    MODEL=(--arch bytenet --label-smoothing 0 --lr-scheduler fixed --lr 3e-4 --max-tokens 4096 --max-epoch 10)
    search=(--beam 12 --lenpen 0 --max-len-a 1.5 --max-len-b 50)
    ;;
  *) die "$usage" ;;
esac
use_venv

if ! is_current "$data" "VOCAB_SIZE=${units[*]}"; then
  site=https://www.statmt.org
  unpack $site/wmt13/training-parallel-{europarl-v7,commoncrawl}.tgz \
    $site/wmt14/{training-parallel-nc-v9,dev,test-full}.tgz
  files=("$UNPACKED"/{training/europarl-v7,commoncrawl,training/news-commentary-v9}."$language"-en.{en,"$language"})
  if [[ $language == fr ]]; then
    unpack $site/wmt13/training-parallel-un.tgz $site/wmt10/training-giga-fren.tar
    files+=("$UNPACKED"/un/undoc.2000.fr-en.{en,fr} "$UNPACKED"/giga-fren.release2.fixed.{en,fr}.gz)
  fi
  corpus "$run/text/train" en "$language" "${files[@]}" --clean
  corpus "$run/text/valid" en "$language" "$UNPACKED"/dev/newstest2013.{en,"$language"}
  corpus "$run/text/test" en "$language" "$UNPACKED/test-full/newstest2014-${language}en"-{src.en,ref."$language"}.sgm
  gtrans prepare --overwrite --source-lang en --target-lang "$language" "${units[@]}" --destdir "$data" \
    --trainpref "$run/text/train" --validpref "$run/text/valid" --testpref "$run/text/test"
  record_inputs "$data"
fi

train "$data" "$run/$2" "${MODEL[@]}" --keep-last-epochs 5 -- "${@:3}"
translate "$data" "$run/$2/checkpoint_best.pt" "$run/text/test.en" "$run/$2/test.$language" "${search[@]}"
report "$data" en "$language" "$run/$2/test.$language"
