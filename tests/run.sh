#!/usr/bin/env bash
# Every check: ruff, mypy, shellcheck and pytest. Arguments go to pytest.
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../examples/lib.sh"

[[ -z ${GTRANS_DATA:-} ]] || GTRANS_DATA=$(cd "$GTRANS_DATA" && pwd)
use_venv
use_extras test
cd "$ROOT"

if is_users_own "$VENV"; then
  say "Only pytest runs in $VENV: the linters are pinned, and nothing is installed into an environment of yours"
else
  ruff check .
  ruff format --check .
  lint-imports --no-logo
  shellcheck --external-sources .ci/run examples/*.sh examples/*/*.sh tests/*.sh benchmarks/*.sh
  mypy &  # beside pytest, because it can use only one core
  types=$!
fi
# Under PYTHONDONTWRITEBYTECODE, each command that a test starts would compile the package again.
python -m compileall -q gtrans_plugin gtrans_startup
# The slow tests stand together, so a worker that has finished takes over some of the other's.
OMP_NUM_THREADS=1 python -m pytest --numprocesses 2 --dist worksteal "$@"
[[ -z ${types:-} ]] || wait "$types" || die "mypy failed: its messages are above"
