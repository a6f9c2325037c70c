"""A run from corpus to model folder, which `run.py` leads, and what this package adds inside `fairseq-train`.

`registration.py` names the hook of each addition.
"""

import fairseq  # noqa: F401  (first: see registration.py)
