#!/usr/bin/env bash
# Installs the package into other Pythons and by other routes, and runs a part of the tests in each.
# It downloads several GB, so CI does not run it. docs/install.md lists what it has shown.
#
#   bash tests/environments.sh ROUTE:PYTHON...      for example: pinned:python3.10 uv:python3.13 new-pip:python3.12
#
# The wheelhouse route installs beside what $BESIDE names, by default 'torch numpy'.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../examples/lib.sh"

(($#)) || die "usage: $0 pinned|uv|new-pip|wheelhouse:PYTHON..."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tools=(pytest hypothesis)

install_pinned() {
  PYTHON=$1 use_venv
  python -m pip install --quiet "${tools[@]}"
}

install_uv() {
  uv venv --quiet --python "$1" "$VENV"
  uv pip install --quiet --python "$VENV" "$ROOT" "${tools[@]}"
}

install_new-pip() {
  "$1" -m venv "$VENV"
  "$VENV/bin/pip" install --quiet --upgrade pip
  "$VENV/bin/pip" install --quiet --requirement "$ROOT/requirements/new-pip.txt" "${tools[@]}"
  "$VENV/bin/pip" install --quiet --no-deps fairseq==0.12.2 "$ROOT"
}

install_wheelhouse() {
  local beside
  read -ra beside <<< "${BESIDE:-torch numpy}"
  PYTHON=$1 bash "$ROOT/examples/wheelhouse.sh" "$scratch/wheels"
  "$1" -m venv "$VENV"
  "$VENV/bin/pip" install --quiet --upgrade pip "${beside[@]}"
  "$VENV/bin/pip" install --quiet --no-index --no-deps --find-links "$scratch/wheels" -r "$scratch/wheels/wheelhouse.txt"
}

for case in "$@"; do
  (
    VENV=$scratch/venv
    say "$case"
    "install_${case%%:*}" "${case#*:}"
    export PATH=$VENV/bin:$PATH OMP_NUM_THREADS=1
    cd "$ROOT"
    python -c 'import sys; from importlib.metadata import version
print("Python", sys.version.split()[0], *(f"{name} {version(name)}" for name in ("torch", "hydra-core", "numpy")))'
    python -m pytest --quiet --basetemp "$scratch/tests" -m environment
    rm -rf "$VENV"
  )
done
