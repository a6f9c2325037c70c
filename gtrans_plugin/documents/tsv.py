"""A table whose cells are parted by tabs."""

from . import csv
from .job import Job


def rewrite(data: bytes | str, job: Job) -> bytes:
    return csv.rewrite(data, job, "\t")
