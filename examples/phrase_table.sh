#!/usr/bin/env bash
# Trains a GRU encoder-decoder on a Moses phrase table's unique pairs, and adds its probability to the table.
#
#   bash examples/phrase_table.sh TABLE OUTPUT_DIR [more flags for fairseq-train]
#
# TABLE is plain or .gz. $GTRANS_DATA/phrase-table/fr-en.phrase-table.gz is a small one, from Moses's regression tests.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

(($# >= 2)) || die "usage: $0 TABLE OUTPUT_DIR [flags]"
table=$1 run=$2
use_venv
[[ -f $table ]] || die "there is no file $table"
refuse_as_output "$run/scored.phrase-table.gz" "$table"
claim_folder scored.phrase-table.gz 'text/*.source' 'text/*.target'

if ! is_current "$run/data" "TABLE=$(checksum "$table")" "VOCAB_SIZE=${VOCAB_SIZE:-2000}"; then
  python "$ROOT/examples/extract.py" phrases "$table" "$run/text"
  # The held-out source phrases are new, but a target phrase translates many, and so is in every split.
  gtrans prepare --overwrite -s source -t target --vocab-size "${VOCAB_SIZE:-2000}" --keep-overlap \
    --trainpref "$run/text/train" --validpref "$run/text/valid" --testpref "$run/text/test" --destdir "$run/data"
  record_inputs "$run/data"
fi
decaying 600 5e-3
train "$run/data" "$run/checkpoints" --arch gru_encdec_tiny --hidden-dim 256 --label-smoothing 0 --clip-norm 1 \
  "${DECAY[@]}" -- "${@:3}"

decode_in_fp32 gtrans score-phrases "$run/data" --path "$run/checkpoints/checkpoint_best.pt" --input "$table" \
  --output "$run/scored.phrase-table.gz" --unknown-penalty
say "Wrote $run/scored.phrase-table.gz"
gzip -dc "$run/scored.phrase-table.gz" | sed -n 1,3p
