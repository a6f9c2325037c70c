"""What this package adds to a run of `fairseq-train`. `registration.py` names the hook of each."""

import fairseq  # noqa: F401  (first: see registration.py)
