#!/usr/bin/env bash
# Builds the wheels that a machine with torch and numpy, but no network, needs for this package.
#
#   PYTHON=python3.12 bash examples/wheelhouse.sh DIR [more requirements, such as matplotlib]
#
# fairseq is compiled, so use that machine's version of Python, its processor, and a system no newer than its own.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/lib.sh"

[[ ${1:--} != -* ]] || die "usage: [PYTHON=python3.12] $0 DIR [more requirements]"
chosen=${PYTHON:-python3}
"$chosen" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2> /dev/null || die "$chosen is not Python 3.10 or later"
mkdir -p "$1" 2> /dev/null || die "cannot make the folder $1"
[[ -z $(ls -A "$1") || -f $1/wheelhouse.txt ]] || die "$1 holds other files; give a new folder"

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
say "Building wheels for $("$chosen" --version) (fairseq compiles for about a minute)"
"$chosen" -m venv "$tools"
"$tools/bin/python" -m pip install --quiet build
"$tools/bin/python" "$ROOT/examples/wheelhouse.py" "$@"
say "Wrote $1. Beside torch and numpy, install it with:"
printf 'python -m pip install --no-index --no-deps --find-links %q -r %q\n' "$1" "$1/wheelhouse.txt"
