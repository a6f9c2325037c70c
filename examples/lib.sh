# shellcheck shell=bash
# What the recipes share. Source it; it stops the caller at the first error.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034  # for the recipes
RUNS=${GTRANS_RUNS:-$ROOT/runs}

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }

# shellcheck source=examples/lib/environment.sh
source "$ROOT/examples/lib/environment.sh"
# shellcheck source=examples/lib/folders.sh
source "$ROOT/examples/lib/folders.sh"
# shellcheck source=examples/lib/corpora.sh
source "$ROOT/examples/lib/corpora.sh"
# shellcheck source=examples/lib/training.sh
source "$ROOT/examples/lib/training.sh"
# shellcheck source=examples/lib/scoring.sh
source "$ROOT/examples/lib/scoring.sh"
