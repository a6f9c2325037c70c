"""How many lines of real text a vocabulary changes."""

import argparse
import tempfile
from pathlib import Path

from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.text.lines import read_lines

from .. import inputs
from ..paths import public_corpus
from ..store import Store

TABLES = {"text-vocabulary": "NTREX (Federmann et al. 2022) goes through one vocabulary of 8,000 subwords and back."}


def changed_lines(texts: list[list[str]], rule: str) -> list[int]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "all.xx").write_text("".join(f"{one}\n" for lines in texts for one in lines), "utf-8")
        flags = ["--trainpref", f"{scratch}/all", "--vocab-size", 8000, "--normalization", rule]
        inputs.call("gtrans", "prepare", "--source-lang", "xx", *flags, "--destdir", f"{scratch}/data")
        codec = load_codec(Path(scratch, "data"), None)
    return [sum(codec.decode(ids) != line for ids, line in zip(codec.encode(one), one, strict=True)) for one in texts]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    texts = {path.name.split(".")[1]: list(read_lines(path)) for path in sorted(public_corpus("ntrex").glob("*.gz"))}
    rows = [
        [f"`{rule}`", *(f"{count:,}" for count in changed_lines(list(texts.values()), rule))]
        for rule in ("nfc", "nfkc")
    ]
    Store.of(__file__, TABLES).record("text-vocabulary", ["Lines of 1,997 that change", *texts], rows)


if __name__ == "__main__":
    main()
