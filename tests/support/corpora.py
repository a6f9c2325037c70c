"""Writes pairs of English and French in each format, as people's tools save them."""

import csv
import gzip
import io
import json
from xml.sax.saxutils import escape

EN_FR = ("en", "fr")


def write(folder, name, content):
    content = content if isinstance(content, bytes) else content.encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder / name


def as_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def as_json(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def unit(**segments):
    variants = (f'<tuv xml:lang="{tag.replace("_", "-")}"><seg>{text}</seg></tuv>' for tag, text in segments.items())
    return f"<tu>{''.join(variants)}</tu>\n"


def as_tmx(*units, doctype=""):
    return f'<?xml version="1.0"?>{doctype}\n<tmx version="1.4"><header/><body>\n{"".join(units)}</body></tmx>\n'


WRITERS = {
    "plain.txt": as_tsv,
    "header.tsv": lambda pairs: as_tsv([EN_FR, *pairs]),
    "header.csv": lambda pairs: as_csv([EN_FR, *pairs]),
    "semicolons.CSV": lambda pairs: as_csv([EN_FR, *pairs], delimiter=";", quoting=csv.QUOTE_ALL),
    "tabs.csv": lambda pairs: as_csv([EN_FR, *pairs], delimiter="\t"),
    "flat.jsonl": lambda pairs: as_json({"fr": fr, "id": 1, "en": en} for en, fr in pairs),
    "nested.json": lambda pairs: as_json({"id": "1", "translation": {"en": en, "fr": fr}} for en, fr in pairs),
    "spreadsheet.txt": lambda pairs: as_csv([EN_FR, *pairs], delimiter="\t"),
    "all-quoted.tsv": lambda pairs: as_csv(pairs, delimiter="\t", quoting=csv.QUOTE_ALL),
    "stated.txt": lambda pairs: "sep=;\n" + as_csv(pairs, delimiter=";"),
    "index.csv": lambda pairs: as_csv([("", *EN_FR), *((n, *pair) for n, pair in enumerate(pairs))]),
    "index-alone.csv": lambda pairs: as_csv((n, *pair) for n, pair in enumerate(pairs)),
    "unnamed.tsv": lambda pairs: as_csv([("", 0, 1), *((n, *pair) for n, pair in enumerate(pairs))], delimiter="\t"),
    "array.json": lambda pairs: json.dumps([{"fr": fr, "en": en} for en, fr in pairs], indent=2) + "\n",
    "array.jsonl": lambda pairs: as_json([[{"fr": fr, "en": en} for en, fr in pairs]]),
    "cells.json": lambda pairs: as_json([pairs]),
    "lists.json": lambda pairs: as_json([{"fr": [fr for _, fr in pairs], "en": [en for en, _ in pairs]}]),
    "by-column.json": lambda pairs: as_json([{EN_FR[i]: dict(enumerate(pair[i] for pair in pairs)) for i in (1, 0)}]),
    "by-index.json": lambda pairs: as_json([{n: {"fr": fr, "en": en} for n, (en, fr) in enumerate(pairs)}]),
    "split.json": lambda pairs: as_json([{"columns": EN_FR[::-1], "data": [pair[::-1] for pair in pairs]}]),
    "memory.tmx": lambda pairs: as_tmx(*(unit(fr_FR=escape(fr), EN=escape(en)) for en, fr in pairs)),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
