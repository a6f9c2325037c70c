#!/usr/bin/env bash
# Produces the figures in docs/. It first trains what a benchmark needs, and keeps it under runs/.
#
#   bash benchmarks/run.sh BENCHMARK [the benchmark's flags]
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../examples/lib.sh"

benchmark=${1:-}
choices='speed|operators|memory|quality|depth|length|characters|phrases|pretrained|multilingual|results'
choices+='|text|traffic|train|deploy|serve|kills|graft|forms|bytenet|objectives'
[[ $benchmark =~ ^($choices)$ ]] || die "usage: $0 $choices [flags]"
use_venv
use_extras test
if [[ $benchmark =~ traffic|kills ]]; then exec python "$ROOT/benchmarks/$benchmark.py" "${@:2}"; fi
corpus=$RUNS/multi30k
is_prepared "$corpus/data" || prepare_multi30k "$corpus" >&2
if [[ $* =~ ^speed\ --parts\ no-attention($|\ --) ]]; then  # it needs no trained model
  exec python "$ROOT/benchmarks/speed.py" "$RUNS" "${@:2}"
fi

# unless_trained NAME COMMAND...: runs the command unless the fourth epoch of NAME is there.
unless_trained() { [[ -f $corpus/$1/checkpoint4.pt ]] || "${@:2}" >&2; }

if [[ $benchmark =~ speed|operators|memory|quality|text|deploy|serve ]]; then
  # In fp32, as the stock model is.
  unless_trained gtrans train "$corpus/data" "$corpus/gtrans" --arch gtrans_tiny "${MULTI30K_SCHEDULE[@]}" --fp32
fi
if [[ $benchmark =~ speed|operators|quality|deploy|serve|graft ]]; then
  unless_trained stock fairseq-train "$corpus/data" --save-dir "$corpus/stock" "${MULTI30K_SCHEDULE[@]}" \
    --arch transformer --encoder-layers 4 --decoder-layers 4 --encoder-embed-dim 128 --encoder-ffn-embed-dim 256 \
    --encoder-attention-heads 4 --decoder-attention-heads 4 --share-all-embeddings \
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 \
    --optimizer adam --adam-betas '(0.9, 0.98)' --lr-scheduler inverse_sqrt --num-workers 0
fi
if [[ $benchmark == quality ]]; then
  unless_trained admin train "$corpus/data" "$corpus/admin" --arch admin_tiny "${MULTI30K_SCHEDULE[@]}" --fp32
fi
if [[ $benchmark == text && ! -f $corpus-taught/checkpoints/checkpoint4.pt ]]; then
  prepare_multi30k "$corpus-taught" --source-lang de --target-lang en --vocab-size 4000 --placeholders >&2
  # The lessons make an epoch longer, so it is also saved after the other model's number of updates.
  train "$corpus-taught/data" "$corpus-taught/checkpoints" --arch gtrans_tiny "${MULTI30K_SCHEDULE[@]}" --fp32 \
    --save-interval-updates 1116 >&2
fi
if [[ $benchmark == phrases ]]; then
  [[ -n ${GTRANS_DATA:-} ]] || die "set GTRANS_DATA to a folder that holds phrase-table/fr-en.phrase-table.gz"
  bash "$ROOT/examples/phrase_table.sh" "$GTRANS_DATA/phrase-table/fr-en.phrase-table.gz" "$RUNS/phrases" >&2
fi
if [[ $benchmark == multilingual ]]; then
  for model in gtrans post-ln; do
    [[ -f $RUNS/multilingual-$model/test.en-cs ]] || bash "$ROOT/examples/multilingual.sh" "$model" >&2
  done
fi
if [[ $benchmark =~ forms|results|bytenet|objectives ]]; then export OMP_NUM_THREADS=1; fi
if [[ $benchmark == bytenet ]] && ! is_prepared "$RUNS/bytenet-characters/data"; then
  prepare_multi30k "$RUNS/bytenet-characters" --source-lang de --target-lang en --characters >&2
fi
if [[ $benchmark == objectives ]] && ! is_prepared "$RUNS/objectives/data"; then
  run=$RUNS/objectives
  fetch_multi30k "$run/text"
  gtrans prepare --source-lang en --vocab-size 3000 --trainpref "$run/text/train" --validpref "$run/text/val" \
    --destdir "$run/english" >&2
  prepare_multi30k "$run" --source-lang de --target-lang en --vocab-size 3000 --target-vocab "$run/english" >&2
fi
if [[ $benchmark =~ forms|results ]]; then
  is_prepared "$RUNS/globalvoices/data" || prepare_global_voices "$RUNS/globalvoices" >&2
fi
if [[ $benchmark == results ]]; then
  # unless_made FILE RECIPE ARGUMENTS...: runs that recipe unless runs/FILE is there.
  unless_made() { [[ -f $RUNS/$1 ]] || bash "$ROOT/examples/$2.sh" "${@:3}" >&2; }
  for seed in 1 2; do SEED=$seed unless_made "record/seed-$seed/test.de" record; done
  unless_made bytenet-subwords/test.en bytenet subwords
  unless_made gru/test.en gru
  unless_made bart-tiny/model/model.pt bart_pretrain multi30k --dropout 0
  for start in scratch fixed tuned; do
    unless_made "bart-$start/test.en" bart_translation "$start" "$RUNS/bart-tiny/model"
  done
fi
python "$ROOT/benchmarks/$benchmark.py" "$RUNS" "${@:2}"
