#!/usr/bin/env bash
# OPUS-100 (Zhang et al. 2020): one model to and from English, started from XLM-R base. It needs several GPUs.
#
#   bash examples/papers/opus100.sh gtrans|post-ln XLMR_FOLDER [more flags for fairseq-train]
#
# The folder is from `gtrans import FacebookAI/xlm-roberta-base --output XLMR_FOLDER`.
# It takes every language that has a test set; LANGUAGES='de fr' takes fewer.
# The decoder is the authors' interleaved one; DECODER=plain leaves its cross-attention untrained.
# shellcheck source=examples/papers/lib.sh
source "$(dirname "$0")/lib.sh"

[[ ${1:-} =~ ^(gtrans|post-ln)$ && -d ${2:-} ]] || die "usage: $0 gtrans|post-ln XLMR_FOLDER [flags]"
six_layers "$1" base
run=$RUNS/opus100
case ${DECODER:-interleaved} in
  interleaved) MODEL+=(--interleaved-decoder) ;;
  plain) ;;
  *) die "DECODER is interleaved or plain, not '$DECODER'" ;;
esac
use_venv

unpack https://object.pouta.csc.fi/OPUS-100/v1.0/opus-100-corpus-v1.0.tar.gz
supervised=$UNPACKED/opus-100-corpus/v1.0/supervised
read -ra languages <<< "${LANGUAGES:-}"
if [[ -z ${LANGUAGES:-} ]]; then
  for file in "$supervised"/*/opus.*-test.*; do [[ $file == *.en ]] || languages+=("${file##*.}"); done
fi
pairs=$(with_english "${languages[@]}")
text="$supervised/{pair}/opus.{pair}"
is_prepared "$run/data" || gtrans prepare --lang-pairs "$pairs" --vocab "$2" --max-length 256 --destdir "$run/data" \
  --trainpref "$text-train" --validpref "$text-dev" --testpref "$text-test"

train_multilingual "$run/data" "$run/$1" "$pairs" "${MODEL[@]}" --pretrained-encoder "$2" --pretrained-decoder \
  "${SCHEDULE[@]}" --lr 1e-4 --dropout 0.1 --update-freq 16 --max-epoch 10 "${@:3}"
score_directions "$run/data" "$run/$1" "$pairs" |
  with_mean '-en$' 'mean BLEU into English' | with_mean '^en-' 'mean BLEU out of English'
