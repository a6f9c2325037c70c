"""fairseq's memory-mapped files of token ids, written a batch at a time."""

from array import array
from itertools import chain
from pathlib import Path

import numpy as np
from fairseq.data import indexed_dataset


class BinaryWriter:
    """Writes `STEM.bin` and `STEM.idx`, and counts each id."""

    def __init__(self, stem: Path, vocab_size: int) -> None:
        self.stem = stem
        self.dtype = indexed_dataset.best_fitting_int_dtype(vocab_size)
        self.sizes = array("i")
        self.counts = np.zeros(vocab_size, dtype=np.int64)

    def add(self, sentences: list[list[int]]) -> None:
        ids = np.fromiter(chain.from_iterable(sentences), dtype=self.dtype)
        with Path(f"{self.stem}.bin").open("ab") as file:
            file.write(ids.tobytes())
        self.sizes.extend(map(len, sentences))
        self.counts += np.bincount(ids, minlength=len(self.counts))

    def finish(self) -> None:
        with indexed_dataset.MMapIndexedDataset.Index.writer(f"{self.stem}.idx", self.dtype) as index:
            index.write(self.sizes)
