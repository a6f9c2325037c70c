# shellcheck shell=bash
# What the papers' recipes share, beyond ../lib.sh.
# shellcheck source=examples/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

ARCHIVES=${GTRANS_ARCHIVES:-$RUNS/archives}
UNPACKED=$RUNS/unpacked

# unpack URL...: extracts each archive into $UNPACKED. One that is in $ARCHIVES already is not downloaded, and one that
# has been extracted is extracted again only if it has changed.
unpack() {
  local url archive mark
  mkdir -p "$ARCHIVES" "$UNPACKED"
  for url; do
    archive=$ARCHIVES/${url##*/} mark=$UNPACKED/${url##*/}.done
    if [[ -f $mark && (! -f $archive || $(< "$mark") == "$(cksum < "$archive")") ]]; then continue; fi
    if [[ ! -f $archive ]]; then
      say "Downloading $url"
      curl -fL --continue-at - --output "$archive.part" "$url" || die "cannot download $url; save it as $archive"
      mv "$archive.part" "$archive"
    fi
    case $archive in
      *.zip) python -m zipfile --extract "$archive" "$UNPACKED" 2> /dev/null ;;
      *) tar -xf "$archive" -C "$UNPACKED" ;;
    esac || die "cannot extract $archive; remove it to download it again"
    cksum < "$archive" > "$mark"
  done
}

corpus() { python "$ROOT/examples/papers/corpus.py" "$@"; }

# six_layers NAME SIZE: sets MODEL to the flags of GTrans or one of its baselines. SIZE is iwslt_de_en or base.
six_layers() {
  # shellcheck disable=SC2034  # for the recipes
  case $1 in
    gtrans) MODEL=(--arch "gtrans_$2") ;;
    admin) MODEL=(--arch "admin_$2" --admin-init profile) ;;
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

# train_multilingual DATA SAVE_DIR PAIRS SETTINGS... -- FLAGS...: one model, told the language to write by a tag.
train_multilingual() {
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
    score "$target" "$text.$target.txt" "$output"
  done
}

# with_mean PATTERN LABEL: passes scores on, and adds the mean BLEU of those whose heading matches.
with_mean() {
  awk -v pattern="$1" -v label="$2" '
    { print; fflush() }
    is_score && heading ~ pattern { sum += $1; count++ }
    { is_score = $1 == "BLEU" && $NF == "system" }
    is_score { heading = previous }
    { previous = $0 }
    END { if (count) printf "%s %.2f\n", label, sum / count }'
}
