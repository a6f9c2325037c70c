#!/usr/bin/env bash
# Fine-tunes BART to summarise SciTLDR's abstracts in one line, under fairseq's translation task.
#
#   bash examples/bart_summarise.sh BART_FOLDER [more flags for fairseq-train]
#
# The folder is from `gtrans import facebook/bart-base`. For one from bart_pretrain.sh, add --arch bart_tiny.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 1)) || die "usage: $0 BART_FOLDER [flags]"
run=$RUNS/scitldr
use_venv
use_extras bart
say "SciTLDR (Cachola et al. 2020), Apache-2.0"
fetch scitldr allenai/scitldr/5ccad9c00a60ad75c9e04abf7f27d0f53f983b20/SciTLDR-Data/SciTLDR-A "$run/corpus"
python "$ROOT/examples/extract.py" scitldr "$run/corpus" "$run/text"
prepare_text "$run" --source-lang source --target-lang target --vocab "$1"

decaying 120 5e-5
fit "$run/data" "$run/checkpoints" --arch bart_base --criterion fused_probability --label-smoothing 0.1 \
  --clip-norm 0.1 --weight-decay 0.01 "${DECAY[@]}" -- --finetune-from-model "$1/model.pt" "${@:2}"

# SUMMARIES limits how many of the development set's 619 abstracts are summarised.
for side in source target; do head -n "${SUMMARIES:-619}" "$run/text/test.$side" > "$run/test.$side"; done
translate "$run/data" "$run/checkpoints/checkpoint_best.pt" "$run/test.source" "$run/summaries" \
  --beam 4 --max-len-b 60 --no-repeat-ngram-size 3 --no-split-sentences --no-copy-spans
sed -n 1,3p "$run/summaries"
python "$ROOT/examples/bart_score.py" summaries "$run/summaries" "$run/test.target" "$run/corpus/dev.jsonl"
