"""Label each word, or each line, of raw text with a fine-tuned BART."""

import argparse
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..text.conll import read_conll
from ..text.lines import input_name, read_lines
from .options import add_model_arguments, input_file
from .outputs import add_output_argument, open_output
from .progress import add_progress_argument, progress_bar

if TYPE_CHECKING:
    from ..inference.labeller import Labeller

BUFFER_SENTENCES = 2000
Numbered = Iterator[tuple[int, Any]]  # a line's number, and the text or the words that start there


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--input", type=input_file, metavar="F", help="the file to read, plain or .gz (default: standard input)")
    add_output_argument(parser)
    add(
        "--input-format",
        choices=["text", "words", "conll"],
        help="for a tagger: a sentence on each line (default), the same with its words spaced already, or CoNLL",
    )
    add("--cpu", action="store_true", help="do not use a GPU")
    add_progress_argument(parser)


def run(args: argparse.Namespace) -> None:
    from ..inference.labeller import Labeller

    labeller = Labeller(args.data, args.path, cpu=args.cpu)
    if args.input_format and not labeller.is_for_words:
        raise InputError("--input-format has no use with a model that labels whole sentences")
    results = (
        _tagged(labeller, args.input, args.input_format) if labeller.is_for_words else _classes(labeller, args.input)
    )
    with open_output(args.output) as output, progress_bar("sentences", hidden=args.no_progress_bar) as bar:
        for text in results:
            output.write(f"{text}\n".encode())
            bar.update()


def _classes(labeller: "Labeller", path: Path | None) -> Iterator[str]:
    """A blank line stays blank."""
    for line, label in _in_batches(labeller.label_sentences, enumerate(read_lines(path), start=1), path):
        yield label if line else ""


def _tagged(labeller: "Labeller", path: Path | None, input_format: str | None) -> Iterator[str]:
    """Each sentence as CoNLL."""
    from ..text.spans import words_and_marks

    sentences: Numbered
    if input_format == "conll":
        sentences = ((sentence.line, sentence.words) for sentence in read_conll(path, labelled=False))
    else:
        split = str.split if input_format == "words" else words_and_marks
        sentences = enumerate(map(split, read_lines(path)), start=1)
    for words, labels in _in_batches(labeller.label_words, sentences, path):
        yield "".join(f"{word}\t{label}\n" for word, label in zip(words, labels, strict=True))


def _in_batches(label: Callable[[Any], list[Any]], sentences: Numbered, path: Path | None) -> Iterator[tuple[Any, Any]]:
    from ..inference.scorer import TooLongError

    while batch := dict(islice(sentences, BUFFER_SENTENCES)):
        try:
            yield from zip(batch.values(), label(list(batch.values())), strict=True)
        except TooLongError as error:
            raise InputError(f"{input_name(path)}, line {list(batch)[error.index]}: {error}") from None
