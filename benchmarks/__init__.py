"""What produces each figure in the docs. `run.sh` starts a benchmark, and `store.py` keeps its results."""
