# shellcheck shell=bash
# The Python environment that the recipes run in.

VENV=${GTRANS_VENV:-$ROOT/.venv}

# is_users_own ENVIRONMENT: whether the package is there as a wheel. The environments that we make link to the checkout.
is_users_own() {
  local copies=("$1"/lib/python*/site-packages/gtrans_plugin)
  [[ -x $1/bin/gtrans && -d ${copies[0]} ]]
}

# Activates the virtual environment, after making it if it is missing or was left unfinished.
# Where there is none, a Python that has the package already is used as it is.
use_venv() {
  local current
  if [[ -z ${GTRANS_VENV:-} && $VENV == "$ROOT/.venv" && ! -x $VENV/bin/gtrans ]]; then
    current=$("${PYTHON:-python3}" -c 'import sys; print(sys.prefix)')
    if is_users_own "$current"; then export VENV=$current GTRANS_VENV=$current; fi
  fi
  if [[ ! -x $VENV/bin/gtrans ]]; then
    say "Installing into $VENV (once; fairseq compiles for about a minute)"
    "${PYTHON:-python3}" -m venv "$VENV"
    # pip 24.1 and later refuse the omegaconf that fairseq requires.
    "$VENV/bin/python" -m pip install --quiet pip==24.0
    PATH=$VENV/bin:$PATH use_extras run
    "$VENV/bin/python" -m pip install --quiet --no-deps --editable "$ROOT"
  fi
  export PATH=$VENV/bin:$PATH
  if [[ $VENV == "$ROOT/.venv" ]]; then use_extras run; fi  # a newer checkout may need more
  # --user-dir names the checkout, so `gtrans` and the tests must run the same code, and not the wheel's copy.
  if is_users_own "$VENV"; then export PYTHONPATH=$ROOT${PYTHONPATH:+:$PYTHONPATH}; fi
}

# use_extras NAME: installs requirements/NAME.txt, unless this very list is installed already.
# It leaves a user's own environment alone, which may have no network.
use_extras() {
  local wanted=$ROOT/requirements/$1.txt installed=$VENV/installed-$1.txt
  if is_users_own "$VENV" || cmp -s "$wanted" "$installed"; then return; fi
  python -m pip install --quiet --requirement "$wanted"
  cp "$wanted" "$installed"
}
