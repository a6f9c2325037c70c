#!/usr/bin/env bash
# A tiny language model of Multi30k's English: ByteNet's on characters, or the CSLM on words.
#
#   bash examples/language_model.sh bytenet|cslm [more flags for fairseq-train]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

case ${1:-} in
  bytenet) unit=--characters ;;
  cslm) unit=--words ;;
  *) die "usage: $0 bytenet|cslm [flags]" ;;
esac
run=$RUNS/lm-$1
use_venv
prepare_multi30k "$run" --source-lang en "$unit"

if [[ $1 == cslm ]]; then
  decaying 800 5e-3
  flags=(--arch cslm_tiny)
else
  decaying 4730 1e-2
  flags=(--arch bytenet_lm_tiny --embed-ngrams 5 --ngram-dropout 0.3 --dropout 0.1
    --optimizer muon --weight-decay 0.1 --max-tokens 4096 --warmup-updates 100)
fi

fit "$run/data" "$run/checkpoints" --task language_modeling --sample-break-mode eos --criterion fused_probability \
  "${DECAY[@]}" "${flags[@]}" -- "${@:2}"
say "Bits per token on test 2016; the end of a line is a token"
decode fairseq-eval-lm "$run/data" --user-dir "$ROOT/gtrans_plugin" --path "$run/checkpoints/checkpoint_best.pt" \
  --sample-break-mode eos --max-tokens 4096 --num-workers 0 > "$run/test.log" 2>&1 || fail_with_log "$run/test.log"
grep -o 'Loss (base 2).*' "$run/test.log"
