# shellcheck shell=bash
# What the papers' recipes share, beyond ../lib.sh. docs/papers.md says how each differs from its paper.
# shellcheck source=examples/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

ARCHIVES=${GTRANS_ARCHIVES:-$RUNS/archives}
UNPACKED=$RUNS/unpacked

# unpack URL...: extracts each archive into $UNPACKED, once. One that is in $ARCHIVES already is not downloaded.
unpack() {
  local url archive
  mkdir -p "$ARCHIVES" "$UNPACKED"
  for url; do
    archive=$ARCHIVES/${url##*/}
    [[ -f $UNPACKED/${url##*/}.done ]] && continue
    if [[ ! -f $archive ]]; then
      say "Downloading $url"
      curl -fL --continue-at - --output "$archive.part" "$url" || die "cannot download $url; save it as $archive"
      mv "$archive.part" "$archive"
    fi
    case $archive in
      *.zip) python -m zipfile --extract "$archive" "$UNPACKED" 2> /dev/null ;;
      *) tar -xf "$archive" -C "$UNPACKED" ;;
    esac || die "cannot extract $archive; remove it to download it again"
    touch "$UNPACKED/${url##*/}.done"
  done
}

corpus() { python "$ROOT/examples/papers/corpus.py" "$@"; }

# six_layers NAME SIZE: sets MODEL to the flags of GTrans or one of its baselines. SIZE is iwslt_de_en or base.
six_layers() {
  # shellcheck disable=SC2034  # for the recipes
  case $1 in
    gtrans | admin) MODEL=(--arch "$1_$2") ;;
    post-ln | pre-ln) MODEL=(--arch "admin_$2" --residual "${1%-ln}") ;;
    *) die "the model is gtrans, admin, post-ln or pre-ln, not '$1'" ;;
  esac
}

# shellcheck disable=SC2034  # for the recipes
SCHEDULE=(--lr 5e-4 --warmup-updates 4000 --dropout 0.3 --weight-decay 1e-4 --max-tokens 4096 --max-epoch 50
  --keep-last-epochs 5)

# with_english LANGUAGE...: the directions to and from English, as --lang-pairs takes them.
with_english() {
  local language both=()
  for language; do both+=("$language-en" "en-$language"); done
  (IFS=, && echo "${both[*]}")
}

# require_pairs DATA PAIRS: fails unless the folder holds them all. Preparing it again would change the vocabulary
# under the checkpoints that were trained on it.
require_pairs() {
  local pair source target
  for pair in ${2//,/ }; do
    split_pair "$pair"
    [[ -f $1/train.$pair.$source.idx || -f $1/train.$target-$source.$source.idx ]] ||
      die "$1 was prepared without $pair; for other LANGUAGES, set GTRANS_RUNS to another folder"
  done
}

# train_multilingual DATA SAVE_DIR PAIRS FLAGS...: one model, told the language to write by a tag before the source.
train_multilingual() {
  require_pairs "$1" "$3"
  train "$1" "$2" --task translation_multi_simple_epoch --lang-pairs "$3" --encoder-langtok tgt \
    --sampling-method temperature --sampling-temperature 5 "${@:4}"
}

# score_directions DATA SAVE_DIR PAIRS: each direction's scores.
score_directions() {
  local pair source target text output
  for pair in ${3//,/ }; do
    split_pair "$pair"
    text=$1/test.$pair output=$2/test.$pair
    [[ -f $text.$source.txt ]] || text=$1/test.$target-$source
    translate "$1" "$2/checkpoint_best.pt" "$text.$source.txt" "$output" --target-lang "$target" --beam 8
    echo "$pair"
    score_in "$target" "$text.$target.txt" "$output"
  done
}

# with_mean PATTERN LABEL: passes scores on, and adds the mean BLEU of those whose heading matches.
with_mean() {
  awk -v pattern="$1" -v label="$2" '
    { print; fflush() }
    /^BLEU/ && heading ~ pattern { sum += $3; count++ }
    { heading = $0 }
    END { if (count) printf "%s %.2f\n", label, sum / count }'
}
