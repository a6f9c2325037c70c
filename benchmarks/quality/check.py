"""Damages a third of three corpora, and measures what `gtrans check` finds, and its time against `gtrans prepare`."""

import argparse
import html
import json
import resource
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.text.lines import read_lines

from .. import inputs
from ..paths import public_corpus
from ..store import Store
from .damage import KINDS, Damage, Pair

TABLES = {
    "check": """A third of each corpus's pairs is damaged by a seeded generator, in stretches of up to 500 pairs. A pair
        counts as found if any finding names its line, and no model is used. Of the others, those that the published
        corpus itself has as exact duplicates, as copies of their source or with entities are rightly flagged, and are
        counted apart. Times are CPU seconds of the two commands on the damaged corpus, one run each.""",
    "check kinds": """The share of each kind of damage that is found, in the same runs. A wrong language is a sentence
        of like length in German, English, French, Catalan or Czech.""",
}
CORPORA = {
    "sorbian": ("train.hsb-de", ("hsb", "de")),
    "globalvoices-en-ca": ("all", ("en", "ca")),
    "tatoeba-en-fr": ("fra.txt.gz", ("en", "fr")),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=101, help="of the damage; the checks were developed on seed 1")
    parser.add_argument("--again", action="store_true", help="measure again what is stored")
    args = parser.parse_args()
    store = Store.of(__file__, TABLES, again=args.again)
    results = {name: store.measured(f"{name}, seed {args.seed}", partial(measure, name, args.seed)) for name in CORPORA}

    def share(part: int, whole: int) -> str:
        return f"{part / whole:.2%}"

    header = [
        "Corpus",
        "Pairs",
        "Damaged, found",
        "Undamaged, flagged",
        "The same, counting faults of the published corpus",
        "`check`",
    ]
    rows = [
        [
            f"`{name}`",
            f"{one['pairs']:,}",
            share(sum(one["found"].values()), sum(one["damaged"].values())),
            share(one["sound flagged"], one["sound"]),
            share(one["others flagged"], one["others"]),
            f"{one['check seconds']:.1f} s",
            f"{one['prepare seconds']:.1f} s",
        ]
        for name, one in results.items()
    ]
    store.record("check", [*header, "`prepare`"], rows)
    rows = [[kind, *(share(one["found"][kind], one["damaged"][kind]) for one in results.values())] for kind in KINDS]
    store.record("check kinds", ["Damage", *(f"`{name}`" for name in results)], rows)


@cache
def clean_pairs(name: str) -> list[Pair]:
    corpus, languages = CORPORA[name]
    return list(read_corpus(str(public_corpus(name) / corpus), languages))


def third_languages(own: Sequence[str]) -> list[list[str]]:
    sentences = {"cs": list(read_lines(public_corpus("multi30k") / "raw/train.cs.gz"))}
    for name, (_, languages) in CORPORA.items():
        for side, language in enumerate(languages):
            sentences.setdefault(language, []).extend(pair[side] for pair in clean_pairs(name))
    return [found for language, found in sentences.items() if language not in (*own, "hsb")]


def measure(name: str, seed: int) -> dict[str, Any]:
    languages, clean = CORPORA[name][1], clean_pairs(name)
    damage = Damage(clean, third_languages(languages), seed)
    with tempfile.TemporaryDirectory() as folder:
        corpus, report = Path(folder, "corpus"), Path(folder, "found.json")
        for side, language in enumerate(languages):
            Path(f"{corpus}.{language}").write_text("".join(f"{pair[side]}\n" for pair in damage.pairs), "utf-8")
        flags = ["-s", languages[0], "-t", languages[1]]
        check = cpu_seconds(partial(inputs.call, "gtrans", "check", corpus, *flags, "--json", report))
        flags += ["--trainpref", str(corpus), "--destdir", f"{folder}/data"]
        prepare = cpu_seconds(partial(inputs.call, "gtrans", "prepare", *flags))
        (result,) = json.loads(report.read_bytes())
    flagged = {row for one in result["findings"] for row in range(one["first_line"] - 1, one["last_line"])}
    others = {row for row, kind in enumerate(damage.kinds) if not kind}
    sound = others - own_faults(clean)
    return {
        "pairs": len(clean),
        "damaged": dict(Counter(filter(None, damage.kinds))),
        "found": dict(Counter(kind for row, kind in enumerate(damage.kinds) if kind and row in flagged)),
        "others": len(others),
        "others flagged": len(others & flagged),
        "sound": len(sound),
        "sound flagged": len(sound & flagged),
        "check seconds": check,
        "prepare seconds": prepare,
    }


def own_faults(pairs: Sequence[Pair]) -> set[int]:
    """Returns the rows whose faults plain comparisons show, without any code of the checks."""
    firsts = {pair: row for row, pair in reversed(list(enumerate(pairs)))}
    return {
        row
        for row, pair in enumerate(pairs)
        if firsts[pair] != row or pair[0] == pair[1] or tuple(map(html.unescape, pair)) != pair
    }


def cpu_seconds(run: Callable[[], None]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, 2)


if __name__ == "__main__":
    main()
