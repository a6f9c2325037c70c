"""Writing files: `rules` says what an output may replace, and `staging` makes it appear whole or not at all."""

from .owners import inside_run
from .rules import Claim, check_outputs
from .staging import staging_file, staging_folder

__all__ = ["Claim", "check_outputs", "inside_run", "staging_file", "staging_folder"]
