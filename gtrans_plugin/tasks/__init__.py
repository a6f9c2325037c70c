"""The tasks that `--user-dir` registers."""

from .denoising import BartDenoisingTask

__all__ = ["BartDenoisingTask"]
