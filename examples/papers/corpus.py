"""Join files as IWSLT and WMT ship them into plain parallel text: OUTPUT.SOURCE_LANG and OUTPUT.TARGET_LANG."""

import argparse
import gzip
import html
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

SEGMENT = re.compile(r"\s*<seg[^>]*>(.*)</seg>")
TALK_METADATA = re.compile(r"\s*</?[a-z]+[ >]")
MAX_WORDS, MAX_RATIO = 250, 1.5
# fairseq's IWSLT14 keeps each talk's title and description as sentences, and has a lower limit.
DROPPED_BY_FAIRSEQ, UNWRAPPED_BY_FAIRSEQ = re.compile("<(url|talkid|keywords)>"), re.compile("</?(title|description)>")
FAIRSEQ_MAX_WORDS = 175


def sentences(path: Path, like_fairseq: bool) -> Iterator[str]:
    # Web-crawled corpora hold stray CRs and broken bytes; neither may shift the lines.
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="\n") as lines:
        for line in lines:
            if path.suffix in (".xml", ".sgm"):
                if segment := SEGMENT.match(line):
                    yield segment[1].replace("\u2019", "'") if like_fairseq else html.unescape(segment[1])
            elif like_fairseq:
                if not DROPPED_BY_FAIRSEQ.search(line):
                    yield UNWRAPPED_BY_FAIRSEQ.sub("", line)
            elif not (path.name.startswith("train.tags.") and TALK_METADATA.match(line)):
                yield line


def pairs(files: list[Path], like_fairseq: bool) -> Iterator[list[str]]:
    for source, target in zip(files[::2], files[1::2], strict=True):
        for pair in zip_longest(sentences(source, like_fairseq), sentences(target, like_fairseq)):
            sides = [" ".join((side or "").split()) for side in pair]
            if None not in pair:
                yield sides
            elif any(sides):  # blank lines at the end of one file shift nothing
                sys.exit(f"error: {source} and {target} have different numbers of sentences")


def tokenised(raw: Iterable[list[str]], languages: list[str]) -> Iterator[list[str]]:
    try:
        from sacremoses import MosesTokenizer
    except ImportError:
        sys.exit("error: --like-fairseq needs Moses's tokeniser: pip install sacremoses")
    tokenizers = [MosesTokenizer(language) for language in languages]
    for pair in raw:
        yield [tokenizer.tokenize(side, return_str=True) for tokenizer, side in zip(tokenizers, pair, strict=True)]


def is_clean(pair: list[str], max_words: int) -> bool:
    shorter, longer = sorted(len(side.split()) for side in pair)
    return 0 < longer <= min(max_words, MAX_RATIO * shorter) and not re.search("[\0\ufffd]", "".join(pair))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", metavar="OUTPUT")
    parser.add_argument("languages", nargs=2, metavar="LANG")
    parser.add_argument("files", nargs="+", type=Path, metavar="SOURCE TARGET")
    parser.add_argument("--clean", action="store_true", help="drop empty, broken, long and uneven pairs")
    parser.add_argument("--lowercase", action="store_true")
    parser.add_argument("--like-fairseq", action="store_true", help="read, tokenise and clean as its IWSLT14 does")
    parser.add_argument("--hold-out", nargs=2, metavar=("N", "PREFIX"), help="write every Nth pair here instead")
    args = parser.parse_args()

    kept = pairs(args.files, args.like_fairseq)
    if args.like_fairseq:
        kept = tokenised(kept, args.languages)
    if args.clean:
        kept = (pair for pair in kept if is_clean(pair, FAIRSEQ_MAX_WORDS if args.like_fairseq else MAX_WORDS))
    prefixes = [args.output, args.hold_out[1]] if args.hold_out else [args.output]
    Path(args.output).parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        outputs = [
            [stack.enter_context(Path(f"{prefix}.{side}").open("w", encoding="utf-8")) for side in args.languages]
            for prefix in prefixes
        ]
        for number, pair in enumerate(kept, start=1):
            held_out = bool(args.hold_out) and number % int(args.hold_out[0]) == 0
            for output, side in zip(outputs[held_out], pair, strict=True):
                print(side.lower() if args.lowercase else side, file=output)


if __name__ == "__main__":
    try:
        main()
    except (OSError, EOFError) as error:
        sys.exit(f"error: {error}")
