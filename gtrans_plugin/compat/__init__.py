"""Repairs of fairseq that come with `--user-dir`, listed in `table.py`. `gtrans_startup` has those before it."""

import fairseq  # noqa: F401  (first: see registration.py)
