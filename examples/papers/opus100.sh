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
decoder=${DECODER:-interleaved}
case $decoder in
  interleaved) MODEL+=(--interleaved-decoder) ;;
  plain) ;;
  *) die "DECODER is interleaved or plain, not '$DECODER'" ;;
esac
if [[ ! -f $run/$1/checkpoint_last.pt ]]; then
  mkdir -p "$run/$1" && echo "$decoder" > "$run/$1/decoder.inputs"
elif [[ -f $run/$1/decoder.inputs && $(< "$run/$1/decoder.inputs") != "$decoder" ]]; then
  die "$run/$1 was begun with another DECODER; for this one, set GTRANS_RUNS"
fi
use_venv

unpack https://object.pouta.csc.fi/OPUS-100/v1.0/opus-100-corpus-v1.0.tar.gz
supervised=$UNPACKED/opus-100-corpus/v1.0/supervised
read -ra languages <<< "${LANGUAGES:-}"
if [[ -z ${LANGUAGES:-} ]]; then
  for file in "$supervised"/*/opus.*-test.*; do [[ $file == *.en ]] || languages+=("${file##*.}"); done
fi
pairs=$(with_english "${languages[@]}")
text="$supervised/{pair}/opus.{pair}"
if ! is_current "$run/data" "LANGUAGES=$pairs" "XLMR_FOLDER=$(checksum "$2"/dict*.txt)"; then
  gtrans prepare --overwrite --lang-pairs "$pairs" --vocab "$2" --max-length 256 --destdir "$run/data" \
    --trainpref "$text-train" --validpref "$text-dev" --testpref "$text-test"
  record_inputs "$run/data"
fi

train_multilingual "$run/data" "$run/$1" "$pairs" "${MODEL[@]}" --pretrained-decoder "${SCHEDULE[@]}" \
  --lr 1e-4 --dropout 0.1 --update-freq 16 --max-epoch 10 -- --pretrained-encoder "$2" "${@:3}"
score_directions "$run/data" "$run/$1" "$pairs" |
  with_mean '-en$' 'mean BLEU into English' | with_mean '^en-' 'mean BLEU out of English'
