"""What this package adds inside fairseq's commands. `registration.py` names the hook of each addition."""

import fairseq  # noqa: F401  (first: see registration.py)
