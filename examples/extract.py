"""Takes the text that a recipe trains on out of a phrase table, SciTLDR or CoLA, as files of lines."""

import argparse
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from gtrans_plugin import InputError
from gtrans_plugin.files import staging_folder
from gtrans_plugin.files.rules import check_output_folder
from gtrans_plugin.inference.moses import phrase_pairs
from gtrans_plugin.text.lines import read_exact_lines, read_lines, tidy

Examples = Iterator[tuple[str, str, str]]  # the split, the source and the target


def phrases(table: Path) -> Examples:
    """Each pair once, as the paper trains. One source phrase in 40 goes to validation and one to the test."""
    for source, target in dict.fromkeys(phrase_pairs(table)):
        yield {0: "valid", 1: "test"}.get(zlib.crc32(source.encode()) % 40, "train"), source, target


def _held_out(rows: Iterable[tuple[str, str]], one_in: int) -> Examples:
    """Neither corpus has test labels here, so settings are chosen on a part of the training set."""
    for number, row in enumerate(rows, start=1):
        yield "train" if number % one_in else "valid", *row


def scitldr(folder: Path) -> Examples:
    """An abstract and its author's summary. The development set is the test set."""

    def read(name: str) -> Iterator[tuple[str, str]]:
        for paper in map(json.loads, read_lines(folder / name)):
            yield " ".join(paper["source"]), paper["target"][0]

    yield from _held_out(read("train.jsonl"), 20)
    yield from (("test", *row) for row in read("dev.jsonl"))


def cola(folder: Path) -> Examples:
    """A sentence, and 1 if it is acceptable. The development set is the test set."""

    def read(name: str) -> Iterator[tuple[str, str]]:
        for line in read_exact_lines(folder / name):
            _, label, _, sentence = line.split("\t")
            yield sentence, label

    # fairseq's classifier never batches by length, and half of a random batch is padding.
    yield from sorted(_held_out(read("in_domain_train.tsv"), 16), key=lambda example: len(example[1]))
    yield from (("test", *row) for row in read("in_domain_dev.tsv"))


def main() -> None:
    readers = {reader.__name__: reader for reader in (phrases, scitldr, cola)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=readers)
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path, help="the folder for SPLIT.source and SPLIT.target")
    args = parser.parse_args()
    names = [f"{split}.{side}" for split in ("train", "valid", "test") for side in ("source", "target")]
    check_output_folder("the output", args.output, names, names, [args.input])
    files: dict[str, IO[bytes]] = {}
    with staging_folder(args.output) as staging, ExitStack() as stack:
        for split, *sides in readers[args.kind](args.input):
            for name, text in zip((f"{split}.source", f"{split}.target"), sides, strict=True):
                if name not in files:
                    files[name] = stack.enter_context((staging / name).open("wb"))
                files[name].write(f"{tidy(text)}\n".encode())
        if not files:
            raise InputError(f"{args.input} is empty")


if __name__ == "__main__":
    main()
