"""Repairs of fairseq, which could be deleted if it were mended. `table.py` lists them.

They come with `--user-dir`. `gtrans_startup` has those that are needed before that flag is read.
"""

import fairseq  # noqa: F401  (first: see registration.py)
