"""Writing files: `rules` says what an output may replace, and `staging` makes it appear whole or not at all."""

from ..errors import InputError
from .rules import check_outputs
from .staging import staging_file, staging_folder

__all__ = ["InputError", "check_outputs", "staging_file", "staging_folder"]
