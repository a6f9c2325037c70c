"""Takes the text that a recipe trains on out of a phrase table, SciTLDR or CoLA, as files of lines."""

import argparse
import gzip
import json
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

Examples = Iterator[tuple[str, str, str]]  # the split, the source and the target


def read_lines(path: Path) -> Iterator[str]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="\n") as lines:
        yield from lines


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def phrase_pairs(table: Path) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(read_lines(table), start=1):
        fields = [tidy(field) for field in line.split("|||")]
        if len(fields) >= 3 and all(fields[:3]):
            yield fields[0], fields[1]
        elif line.strip():
            sys.exit(f"error: {table}, line {number}: an entry is a source, a target and scores, with ||| between them")


def phrases(table: Path) -> Examples:
    """Gives each pair once, as the paper trains. One source phrase in 40 goes to validation and one to the test."""
    for source, target in dict.fromkeys(phrase_pairs(table)):
        yield {0: "valid", 1: "test"}.get(zlib.crc32(source.encode()) % 40, "train"), source, target


def _held_out(rows: Iterable[tuple[str, str]], one_in: int) -> Examples:
    """Neither corpus has test labels here, so settings are chosen on a part of the training set."""
    for number, row in enumerate(rows, start=1):
        yield "train" if number % one_in else "valid", *row


def scitldr(folder: Path) -> Examples:
    """Gives an abstract and its author's summary. The development set is the test set."""

    def read(name: str) -> Iterator[tuple[str, str]]:
        for paper in map(json.loads, read_lines(folder / name)):
            yield " ".join(paper["source"]), paper["target"][0]

    yield from _held_out(read("train.jsonl"), 20)
    yield from (("test", *row) for row in read("dev.jsonl"))


def cola(folder: Path) -> Examples:
    """Gives a sentence, and 1 if it is acceptable. The development set is the test set."""

    def read(name: str) -> Iterator[tuple[str, str]]:
        for line in read_lines(folder / name):
            _, label, _, sentence = line.split("\t")
            yield sentence, label

    examples = [*_held_out(read("in_domain_train.tsv"), 16), *(("test", *row) for row in read("in_domain_dev.tsv"))]
    held_out = {_letters(sentence) for split, sentence, _ in examples if split != "train"}
    kept = [one for one in examples if one[0] != "train" or _letters(one[1]) not in held_out]
    print(f"left out {len(examples) - len(kept)} training sentences that are also held out")
    # fairseq's classifier never batches by length, and half of a random batch is padding.
    return iter(sorted(kept, key=lambda example: 0 if example[0] == "test" else len(example[1])))


def _letters(sentence: str) -> str:
    return "".join(filter(str.isalnum, sentence.casefold()))


def main() -> None:
    readers = {reader.__name__: reader for reader in (phrases, scitldr, cola)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=readers)
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path, help="the folder for SPLIT.source and SPLIT.target")
    args = parser.parse_args()
    try:
        examples = list(readers[args.kind](args.input))  # all of it, so that a bad line leaves nothing half written
    except (OSError, EOFError, UnicodeDecodeError) as error:
        sys.exit(f"error: cannot read {args.input}: {error}")
    if not examples:
        sys.exit(f"error: {args.input} is empty")
    args.output.mkdir(parents=True, exist_ok=True)
    for split in ("train", "valid", "test"):
        for column, side in enumerate(("source", "target"), start=1):
            lines = (f"{tidy(example[column])}\n" for example in examples if example[0] == split)
            (args.output / f"{split}.{side}").write_bytes("".join(lines).encode())


if __name__ == "__main__":
    main()
