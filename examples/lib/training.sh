# shellcheck shell=bash
# How the recipes start fairseq-train. Each command is printed whole, to read and copy.

# What starts the training, where that is not left to `gtrans device`.
STARTER=()
# The flags for decoding on the device that trained, from `gtrans device`.
# shellcheck disable=SC2034  # for scoring.sh
DECODE_FLAGS=()

# show COMMAND...: prints a command as a shell would take it, and runs it.
show() {
  printf '%q ' "$@" >&3
  echo >&3
  "$@"
}
exec 3>&2

# fit DATA SAVE_DIR SETTINGS... -- FLAGS...: fairseq-train, with its whole log in SAVE_DIR/train.log.
# SETTINGS are the recipe's. They only begin a run: one that resumes takes its settings from its checkpoint.
# FLAGS are the user's, and always win.
fit() {
  local data=$1 save_dir=$2 chosen
  local settings=(--optimizer fused_adam --adam-betas '(0.9, 0.98)' --lr-scheduler inverse_sqrt --log-interval 50)
  shift 2
  while [[ $1 != -- ]]; do settings+=("$1") && shift; done
  shift
  chosen=$(gtrans device -- --save-dir "$save_dir" "${settings[@]}" "$@")
  eval "$chosen"  # it exports variables, and sets DEVICE, LAUNCH, TRAIN_FLAGS and DECODE_FLAGS
  if ((${#STARTER[@]})); then LAUNCH=("${STARTER[@]}"); fi
  if [[ -f $save_dir/checkpoint_last.pt && " $* " != *' --reset-settings '* ]]; then settings=(); fi

  mkdir -p "$save_dir"
  # shellcheck disable=SC2154  # from `gtrans device`
  say "Training on $DEVICE (the full log is $save_dir/train.log)"
  show "${LAUNCH[@]}" "$data" --user-dir "$ROOT/gtrans_plugin" --save-dir "$save_dir" --log-format simple \
    ${settings[@]+"${settings[@]}"} "${TRAIN_FLAGS[@]}" "$@" 2>&1 |
    tee -a "$save_dir/train.log" | progress_lines || fail_with_log "$save_dir/train.log"
}

# train DATA SAVE_DIR SETTINGS... -- FLAGS...: `fit` with one embedding table and smoothed labels.
train() { fit "$1" "$2" --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 "${@:3}"; }

# epoch_limit SAVE_DIR: prints the --max-epoch that the run's last checkpoint was trained with.
epoch_limit() {
  python -c 'import sys, pathlib, gtrans_plugin.store.checkpoint as store
print(store.read_checkpoint(pathlib.Path(sys.argv[1]))["cfg"]["optimization"]["max_epoch"])' "$1/checkpoint_last.pt"
}

progress_lines() { grep --line-buffered -E '\| (train_inner|valid|WARNING) \||done training' || true; }
fail_with_log() { tail -n 5 "$1" | cut -c 1-500 >&2; die "see $1"; }

# tiny_gtrans FLAGS...: the architecture for these flags of the user's. It is v2, unless one is for the paper's form.
tiny_gtrans() {
  local of_the_paper='(^| )--[a-z-]*(group|residual|admin|softmax-temperature|activation-fn|fade-in|pretrained)'
  if [[ $* =~ $of_the_paper ]]; then echo gtrans_tiny; else echo gtrans_v2_tiny; fi
}

# shellcheck disable=SC2034  # for the recipes
MULTI30K_SCHEDULE=(--lr 3e-3 --warmup-updates 300 --max-tokens 2048 --max-epoch 4 --distributed-world-size 1)

# decaying UPDATES RATE: sets DECAY to flags for a short run, whose learning rate warms up and then falls to zero.
decaying() {
  # shellcheck disable=SC2034  # for the recipes
  DECAY=(--lr-scheduler polynomial_decay --lr "$2" --warmup-updates $(($1 / 10)) --total-num-update "$1"
    --max-update "$1" --max-tokens 2048 --no-epoch-checkpoints --distributed-world-size 1)
}

ADMIN_DROPOUT=(--attention-dropout 0.1 --activation-dropout 0.1)

# deep_model admin|gtrans: sets MODEL to the flags of that very deep model, with its paper's WMT14 en-de schedule.
deep_model() {
  case $1 in
    admin) MODEL=(--arch admin_deep --optimizer radam --lr 1e-3 --max-tokens 3584 --update-freq 8 "${ADMIN_DROPOUT[@]}") ;;
    gtrans) MODEL=(--arch gtrans_deep --lr 5e-4 --dropout 0.3 --max-tokens 1024 --update-freq 16) ;;
    *) die "the model is admin or gtrans, not '$1'" ;;
  esac
  MODEL+=(--warmup-updates 4000 --max-epoch 50 --checkpoint-activations)
}
