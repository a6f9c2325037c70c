"""Join files as IWSLT and WMT ship them into plain parallel text: OUTPUT.SOURCE_LANG and OUTPUT.TARGET_LANG."""

import argparse
import gzip
import html
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

SEGMENT = re.compile(r"\s*<seg[^>]*>(.*)</seg>")
TALK_METADATA = re.compile(r"\s*</?[a-z]+[ >]")
MAX_WORDS, MAX_RATIO = 250, 1.5


def sentences(path: Path) -> Iterator[str]:
    # Web-crawled corpora hold stray CRs and broken bytes; neither may shift the lines.
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="\n") as lines:
        for line in lines:
            if path.suffix in (".xml", ".sgm"):
                if segment := SEGMENT.match(line):
                    yield html.unescape(segment[1])
            elif not (path.name.startswith("train.tags.") and TALK_METADATA.match(line)):
                yield line


def pairs(files: list[Path]) -> Iterator[list[str]]:
    for source, target in zip(files[::2], files[1::2], strict=True):
        for pair in zip_longest(sentences(source), sentences(target)):
            sides = [" ".join((side or "").split()) for side in pair]
            if None not in pair:
                yield sides
            elif any(sides):  # blank lines at the end of one file shift nothing
                sys.exit(f"error: {source} and {target} have different numbers of sentences")


def is_clean(pair: list[str]) -> bool:
    shorter, longer = sorted(len(side.split()) for side in pair)
    return 0 < longer <= min(MAX_WORDS, MAX_RATIO * shorter) and not re.search("[\0\ufffd]", "".join(pair))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", metavar="OUTPUT")
    parser.add_argument("languages", nargs=2, metavar="LANG")
    parser.add_argument("files", nargs="+", type=Path, metavar="SOURCE TARGET")
    parser.add_argument("--clean", action="store_true", help="drop empty, broken, long and uneven pairs")
    parser.add_argument("--lowercase", action="store_true")
    parser.add_argument("--hold-out", nargs=2, metavar=("N", "PREFIX"), help="write every Nth pair here instead")
    args = parser.parse_args()

    prefixes = [args.output, args.hold_out[1]] if args.hold_out else [args.output]
    Path(args.output).parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        outputs = [
            [stack.enter_context(Path(f"{prefix}.{side}").open("w", encoding="utf-8")) for side in args.languages]
            for prefix in prefixes
        ]
        for number, pair in enumerate(filter(is_clean if args.clean else None, pairs(args.files)), start=1):
            held_out = bool(args.hold_out) and number % int(args.hold_out[0]) == 0
            for output, side in zip(outputs[held_out], pair, strict=True):
                print(side.lower() if args.lowercase else side, file=output)


if __name__ == "__main__":
    try:
        main()
    except (OSError, EOFError) as error:
        sys.exit(f"error: {error}")
