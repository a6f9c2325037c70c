# shellcheck shell=bash
# What a recipe may write in its folder, and when it may keep what is there. The folder is in `run`.

# refuse_others_files PATTERN...: fails if $run holds a file of such a name and is not a recipe's folder.
# shellcheck disable=SC2154  # the recipe sets `run`
refuse_others_files() {
  local pattern path
  [[ ! -f $run/run.json ]] || die "$run is a run of gtrans train; give another OUTPUT_DIR"
  if [[ -f $run/.recipe || -f $run/checkpoints/train.log ]]; then return; fi
  for pattern; do
    # shellcheck disable=SC2231  # it is a pattern
    for path in "$run"/$pattern; do
      [[ ! -e $path && ! -L $path ]] || die "$path is not this recipe's, and would be overwritten; give another OUTPUT_DIR"
    done
  done
}

# claim_folder PATTERN...: makes a folder that the user named the recipe's own. Besides its data and checkpoints, the
# recipe will write the files that the patterns match.
claim_folder() {
  refuse_others_files 'data/train.*idx' 'checkpoints/checkpoint*.pt' "$@"
  mkdir -p "$run" 2> /dev/null || die "cannot make the folder $run"
  touch "$run/.recipe"
}

# refuse_as_output OUTPUT INPUT...: fails if that file is one of the inputs, by any name.
refuse_as_output() {
  local input
  for input in "${@:2}"; do
    [[ ! $1 -ef $input ]] || die "$1 is also an input, which would be lost; give another OUTPUT_DIR"
  done
}

# checksum FILE...: one sum of the contents of those that exist, which neither a move nor gzip changes.
checksum() {
  local file
  for file; do
    if [[ -f $file ]]; then gzip -dcf < "$file"; fi
  done | cksum
}

is_prepared() { [[ -d $1 && $(find "$1/" -maxdepth 1 -name 'train.*idx') ]]; }
has_checkpoints() { [[ $(find "$run/" -maxdepth 2 -name 'checkpoint*.pt') ]]; }

# is_current DATA NAME=VALUE...: whether that data folder was prepared from these inputs. If it is not, prepare it and
# call `record_inputs DATA`. Other inputs are refused once a model has trained, since its vocabulary would change.
is_current() {
  local data=$1 changed
  INPUTS=$(printf '%s\n' "${@:2}")
  is_prepared "$data" || return 1
  if [[ ! -f $data.inputs ]]; then
    has_checkpoints || return 1
    say "$data has no record of its inputs. It is kept as it is, because a model has trained on it"
    record_inputs "$data"
  fi
  changed=$(echo "$INPUTS" | sort - "$data.inputs" | uniq -u | cut -d = -f 1 | uniq | xargs)
  if [[ $changed ]] && has_checkpoints; then
    die "$run was begun with another ${changed// / and }; for these inputs, give another OUTPUT_DIR or set GTRANS_RUNS"
  fi
  [[ ! $changed ]]
}

record_inputs() { echo "$INPUTS" > "$1.inputs"; }

# prepare DATA FLAGS...: `gtrans prepare` into DATA, unless that was prepared from the same text and vocabulary.
# What the command reports is kept in DATA.log.
prepare() {
  local data=$1 flag value side inputs=() sides=() files
  shift
  value="$(value_of --source-lang "$@") $(value_of --target-lang "$@") $(value_of --lang-pairs "$@" | tr ,- '  ')"
  read -ra sides <<< "$value"
  for flag in --{source,target}-lang --lang-pairs --vocab-size --{train,valid,test}pref --{,target-}vocab; do
    value=$(value_of "$flag" "$@")
    [[ $value ]] || continue
    files=("$value")
    case $flag in
      *pref)
        for side in "${sides[@]}"; do files+=("$value.$side"{,.gz}); done
        inputs+=("$flag=$(checksum "${files[@]}")")
        ;;
      *vocab) inputs+=("$flag=$(checksum "$value"/dict*.txt)") ;;
      *) inputs+=("$flag=$value") ;;
    esac
  done
  if is_current "$data" "${inputs[@]}"; then return; fi
  value=$(gtrans prepare --overwrite --destdir "$data" "$@")
  echo "$value" | tee "$data.log"
  record_inputs "$data"
}

# value_of FLAG FLAGS...: the last value that FLAGS give it, or nothing.
value_of() {
  local flag=$1 value=
  while shift && (($#)); do
    case $1 in
      "$flag") value=${2:-} ;;
      "$flag"=*) value=${1#*=} ;;
    esac
  done
  printf '%s' "$value"
}
