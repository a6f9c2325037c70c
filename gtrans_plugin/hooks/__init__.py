"""What this package adds inside fairseq's commands. `table.py` says where each addition goes in."""

import fairseq  # noqa: F401  (first: see registration.py)
