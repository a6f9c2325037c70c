#!/usr/bin/env bash
# One tiny model between English and German, French and Czech, in both directions, on Multi30k.
#
#   bash examples/multilingual.sh gtrans|paper|post-ln [more flags for fairseq-train]
#
# gtrans is GTrans v2, and paper is the paper's form of it.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

case ${1:-} in
  gtrans) model=(--arch "$(tiny_gtrans "${@:2}")") ;;
  paper) model=(--arch gtrans_tiny) ;;
  post-ln) model=(--arch admin_tiny --residual post) ;;
  *) die "usage: $0 gtrans|paper|post-ln [flags]" ;;
esac
run=$RUNS/multilingual-$1
pairs=${LANG_PAIRS:-de-en,fr-en,cs-en,en-de,en-fr,en-cs}
use_venv
MULTI30K_LANGUAGES=${pairs//[-,]/|} prepare_multi30k "$run" --lang-pairs "$pairs" --vocab-size 4000

# A tag before the source names the language to write.
decaying 1400 1.5e-3
train "$run/data" "$run/checkpoints" --task translation_multi_simple_epoch --lang-pairs "$pairs" \
  --encoder-langtok tgt "${model[@]}" --dropout 0 --clip-norm 1 "${DECAY[@]}" --warmup-updates 300 -- "${@:2}"

for pair in ${pairs//,/ }; do
  translate "$run/data" "$run/checkpoints/checkpoint_best.pt" "$run/text/test_2016_flickr.${pair%-*}" \
    "$run/test.$pair" --target-lang "${pair#*-}" --max-len-a 1.5 --max-len-b 10
  echo "$pair"
  score "${pair#*-}" "$run/text/test_2016_flickr.${pair#*-}" "$run/test.$pair"
done
