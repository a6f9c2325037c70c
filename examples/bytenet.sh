#!/usr/bin/env bash
# A tiny ByteNet on Multi30k, German to English.
#
#   bash examples/bytenet.sh subwords|characters [more flags for fairseq-train]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

unit=${1:-}
[[ $unit == subwords || $unit == characters ]] || die "usage: $0 subwords|characters [flags]"
run=$RUNS/bytenet-$unit
use_venv

# Each --unfold-a and --unfold-b is what `gtrans prepare` prints.
if [[ $unit == subwords ]]; then
  prepare_multi30k "$run"
  decaying 2800 5e-3
  flags=(--unfold-a 1 --unfold-b 6 --share-all-embeddings --label-smoothing 0.1)
else
  prepare_multi30k "$run" --source-lang de --target-lang en --characters
  decaying 7044 1e-2  # 12 epochs
  flags=(--unfold-a 1 --unfold-b 15 --embed-ngrams 5 --ngram-dropout 0.2 --column-step 1.15 --dropout 0.1
    --optimizer muon --weight-decay 0.1 --max-tokens 4096 --warmup-updates 100)
  case $(value_of --recurrent "$@") in  # a recurrent side has no blocks
    both) ;;
    decoder) flags+=(--encoder-layers 10 --max-dilation 64) ;;
    *) flags+=(--encoder-layers 10 --decoder-layers 10 --max-dilation 64) ;;
  esac
fi

fit "$run/data" "$run/checkpoints" --arch bytenet_tiny --criterion fused_probability "${DECAY[@]}" "${flags[@]}" \
  -- "${@:2}"
generate "$run/data" "$run/checkpoints/checkpoint_best.pt" "$run/test.en"
report "$run/data" de en "$run/test.en"
