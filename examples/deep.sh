#!/usr/bin/env bash
# A very deep model on your own text, with its paper's WMT14 en-de schedule. At full size it needs GPUs.
#
#   bash examples/deep.sh admin|gtrans SOURCE_LANG TARGET_LANG TRAIN VALID TEST OUTPUT_DIR [flags for fairseq-train]
#
# admin is 60L-12L under RAdam, and is also exported as a stock Transformer. gtrans is 60L-36L in groups of 6.
# The other arguments are those of own_data.sh.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 7)) || die "usage: $0 admin|gtrans SOURCE_LANG TARGET_LANG TRAIN VALID TEST OUTPUT_DIR [flags]"
deep_model "$1"
run=$7
if [[ $1 == admin ]]; then refuse_others_files transformer.pt; fi

# The architecture is given as a flag of the user's, so that a run of the other model is refused.
GTRANS_PRESET=${MODEL[*]} VOCAB_SIZE=${VOCAB_SIZE:-32000} \
  bash "$ROOT/examples/own_data.sh" "${@:2:6}" --arch "$1_deep" "${@:8}"

if [[ $1 == admin ]]; then
  use_venv
  gtrans export "$run/data" --path "$run/checkpoints/checkpoint_best.pt" --format fairseq \
    --output "$run/transformer.pt" --overwrite
fi
