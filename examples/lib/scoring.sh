# shellcheck shell=bash
# How the recipes translate and score, on the device that trained.

# decode COMMAND...: runs a command that takes --fp16 and --cpu, with the one that suits the device.
decode() { show "$@" ${DECODE_FLAGS[@]+"${DECODE_FLAGS[@]}"}; }

# decode_in_fp32 COMMAND...: the same for a command that has no half precision.
decode_in_fp32() {
  if [[ ${DECODE_FLAGS[*]-} == --cpu ]]; then show "$@" --cpu; else show "$@"; fi
}

# generate DATA CHECKPOINT OUTPUT FLAGS...: the test set's translations, in the order of its lines.
generate() {
  local data=$1 checkpoint=$2 output=$3
  shift 3
  say "Translating the test set"
  decode fairseq-generate "$data" --user-dir "$ROOT/gtrans_plugin" --path "$checkpoint" --beam 5 --batch-size 64 \
    --remove-bpe sentencepiece --num-workers 0 "$@" > "$output.log" 2>&1 || fail_with_log "$output.log"
  # fairseq-generate writes the sentences in order of length.
  grep -a '^D-' "$output.log" | cut -c 3- | LC_ALL=C sort -n | cut -f 3- > "$output"
}

# translate DATA CHECKPOINT INPUT OUTPUT FLAGS...: the same for a file of raw text.
translate() {
  say "Translating $3"
  decode gtrans translate "$1" --path "$2" --input "$3" --output "$4" --no-progress-bar "${@:5}"
}

# label MODEL INPUT OUTPUT FLAGS...: `gtrans label`.
label() { decode_in_fp32 gtrans label "$1" --input "$2" --output "$3" --no-progress-bar "${@:4}"; }

# score LANGUAGE REFERENCE TRANSLATIONS FLAGS...: sacreBLEU's BLEU and chrF, with the language's tokeniser.
score() { gtrans evaluate "$3" --reference "$2" --target-lang "$1" --no-progress-bar "${@:4}"; }

# was_test_seen DATA: whether `prepare` found the test set's sentences in the training text of the model whose
# vocabulary it kept. That model's record errs on one sentence in 65,536, so one pair in 1,000 is let pass.
was_test_seen() {
  [[ -f $1.log ]] && tr -d , < "$1.log" |
    awk -F '; ' '/^test:/ { pairs = substr($1, 6) + 0 }
      /^test:/ { for (i = 2; i <= NF; i++) if ($i ~ /training text of/ && 1000 * $i > pairs) seen = 1 }
      END { exit !seen }'
}

# report DATA SOURCE_LANG TARGET_LANG TRANSLATIONS: a few samples, then the scores.
report() {
  local source=$1/test.$2-$3.$2.txt reference=$1/test.$2-$3.$3.txt line
  say "Samples"
  for line in 1 2 3; do
    printf 'source:      %s\ntranslation: %s\nreference:   %s\n\n' \
      "$(sed -n "${line}p" "$source")" "$(sed -n "${line}p" "$4")" "$(sed -n "${line}p" "$reference")"
  done
  score "$3" "$reference" "$4"
}
