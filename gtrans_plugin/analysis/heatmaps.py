"""Draws an `Inspection` as tables of shaded cells, in a page or in a picture."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ..errors import InputError
from ..files import staging_file
from .inside import Inspection
from .plots import figure

MOST_CELLS = 200_000
LEGEND = "Each row shows where {} looks, from 0 (white) to 1."
POSITIVE, NEGATIVE = (8, 81, 156), (203, 24, 29)  # red, green and blue of a full cell
PANELS_IN_A_ROW = 4
CELL, MARGIN, HEADING = 0.19, 1.3, 0.5  # inches
BELOW = {"textcoords": "offset points", "fontsize": 8, "ha": "center", "va": "top", "annotation_clip": False}
BESIDE = BELOW | {"ha": "right", "va": "center"}
STYLE = """
body { font: 14px system-ui, sans-serif; margin: 2em; color: #111; background: #fff }
h1 { font-size: 1.4em } h2 { margin: 1.6em 0 0.2em; font-size: 1.15em } p { margin: 0.2em 0 }
section div { display: flex; flex-wrap: wrap; gap: 1em 2em; align-items: start; overflow-x: auto }
table { border-collapse: collapse; font-size: 12px } caption { font-weight: 600; padding: 0.5em; white-space: nowrap }
th { font-weight: normal; white-space: pre; padding: 0 4px; text-align: right; unicode-bidi: isolate }
thead th { vertical-align: bottom; padding: 4px 0 }
thead bdi { writing-mode: vertical-rl; text-orientation: sideways; rotate: 180deg }
td { min-width: 17px; height: 17px; padding: 0; border: 1px solid #eee; text-align: center }
.numbered td { padding: 4px 6px } .numbered thead th { text-align: center }
.numbered thead bdi { writing-mode: initial; rotate: none } * { print-color-adjust: exact }
"""


class Heatmap(NamedTuple):
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: np.ndarray  # [rows, columns]
    full: float = 1.0  # the value of the darkest cell
    is_numbered: bool = False  # each cell shows its value


class Section(NamedTuple):
    title: str
    legend: str
    heatmaps: list[Heatmap]


def sections_of(inside: Inspection, layer: int | None = None) -> list[Section]:
    """Shows the mean of each layer's heads, or each head of the one `layer`, which is counted from 1."""
    depth = max(len(inside.encoder_states), len(inside.decoder_states)) - 1
    if layer and layer > depth:
        raise InputError(f"--layer {layer}: the model has {depth}")
    source, target = inside.source_tokens, inside.target_tokens
    attentions = (
        ("Cross-attention", "a predicted token", inside.cross_attention, target, source),
        ("Encoder self-attention", "a source token", inside.encoder_attention, source, source),
        ("Decoder self-attention", "a predicted token", inside.decoder_attention, target, inside.decoder_tokens),
    )
    sections = [
        Section(title, LEGEND.format(who), list(_attention(weights, rows, columns, layer)))
        for title, who, weights, rows, columns in attentions
    ]
    changes = [_changes("encoder", inside.encoder_states, source), _changes("decoder", inside.decoder_states, target)]
    sections.append(Section("States", "How far each layer turns a token's state: 1 - cosine with its input.", changes))
    fusion = [_weights(kind, own) for kind, own in inside.fusion_weights.items() if len(own) > 1]
    sections.append(Section("Fusion", "The learned weights, by layer or group. Layer 0 is the embeddings.", fusion))
    if sum(one.values.size for section in sections for one in section.heatmaps) > MOST_CELLS:
        raise InputError(f"this would draw over {MOST_CELLS:,} cells; give a shorter sentence, or one --layer")
    return [section for section in sections if section.heatmaps]


def _attention(weights: Any, rows: Any, columns: Any, layer: int | None) -> Iterator[Heatmap]:
    for number, heads in enumerate(() if weights is None else weights, start=1):
        if layer is None:
            yield Heatmap(f"layer {number}", rows, columns, heads.mean(dim=0).numpy())
        elif layer == number:
            for head, values in enumerate(heads, start=1):
                yield Heatmap(f"layer {number}, head {head}", rows, columns, values.numpy())


def _changes(side: str, states: Tensor, tokens: list[str]) -> Heatmap:
    values = (1 - F.cosine_similarity(states[1:], states[:-1], dim=2)).clamp(min=0).numpy()
    layers, most = [f"layer {number}" for number in range(1, len(states))], float(values.max()) or 1.0
    return Heatmap(f"{side}, up to {most:.2f}", layers, tokens, values, most)


def _weights(kind: str, weights: dict[int, float]) -> Heatmap:
    values = np.array([list(weights.values())])
    return Heatmap(kind, [""], list(map(str, weights)), values, max(1.0, np.abs(values).max()), is_numbered=True)


def _colours(heatmap: Heatmap) -> np.ndarray:
    """Gives [rows, columns, 3] bytes, from white to blue, or to red below 0."""
    shares = (heatmap.values / heatmap.full).clip(-1, 1)[..., None]
    return (255 + np.abs(shares) * (np.where(shares < 0, NEGATIVE, POSITIVE) - 255)).round().astype(np.uint8)


def _ink(value: float, heatmap: Heatmap) -> str:
    return "white" if abs(value) > 0.55 * heatmap.full else "black"


def write_page(path: Path, titles: Sequence[str], sections: Sequence[Section]) -> None:
    """Writes one HTML file that loads nothing and runs nothing. Pointing at a cell shows its value."""
    parts = [
        '<!DOCTYPE html>\n<html><head><meta charset="utf-8">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{_text(titles[0])}</title><style>{STYLE}</style></head><body>",
        *(f'<h1 dir="auto">{_text(title)}</h1>' for title in titles),
    ]
    for section in sections:
        tables = "\n".join(map(_table, section.heatmaps))
        parts.append(f"<section><h2>{section.title}</h2><p>{section.legend}</p><div>{tables}</div></section>")
    with staging_file(path) as staged:
        staged.write_text("\n".join([*parts, "</body></html>\n"]), "utf-8")


def _text(text: str) -> str:
    return escape("".join(one if one.isprintable() else f"[U+{ord(one):04X}]" for one in text))


def _table(heatmap: Heatmap) -> str:
    def cell(value: float, colour: np.ndarray) -> str:
        start = f'<td title="{value:.3f}" style="background:#{colour.tobytes().hex()}'
        return f'{start};color:{_ink(value, heatmap)}">{value:.2f}</td>' if heatmap.is_numbered else f'{start}"></td>'

    header = "".join(f"<th><bdi>{_text(column)}</bdi></th>" for column in heatmap.columns)
    rows = "\n".join(
        f"<tr><th>{_text(row)}</th>{''.join(map(cell, values, colours))}</tr>"
        for row, values, colours in zip(heatmap.rows, heatmap.values, _colours(heatmap), strict=True)
    )
    start = '<table class="numbered">' if heatmap.is_numbered else "<table>"
    return f"{start}<caption>{heatmap.title}</caption><thead><tr><th></th>{header}</tr></thead>\n{rows}</table>"


def draw_picture(path: Path, titles: Sequence[str], sections: Sequence[Section]) -> None:
    """Writes a .png, .pdf or .svg file."""
    across = min(PANELS_IN_A_ROW, max(len(section.heatmaps) for section in sections))
    width = MARGIN + CELL * max(len(one.columns) for section in sections for one in section.heatmaps)
    grids = [(math.ceil(len(section.heatmaps) / across), across) for section in sections]
    heights = [
        HEADING + down * (MARGIN + CELL * max(len(one.rows) for one in section.heatmaps))
        for section, (down, _) in zip(sections, grids, strict=True)
    ]
    with figure(path, (max(across * width, 9), sum(heights) + 2 * HEADING)) as drawn:
        heading, *parts = drawn.subfigures(1 + len(sections), height_ratios=[2 * HEADING, *heights])
        heading.text(0.5, 0.5, "\n".join(map(_wrapped, titles)), ha="center", va="center", fontsize=13)
        for part, section, grid in zip(parts, sections, grids, strict=True):
            part.suptitle(f"{section.title}. {section.legend}", fontsize=11, fontweight="bold")
            for place, heatmap in enumerate(section.heatmaps, start=1):
                _draw(part.add_subplot(*(grid if grid[0] > 1 else (1, len(section.heatmaps))), place), heatmap)


def _wrapped(title: str) -> str:
    return textwrap.fill(title, 90, max_lines=2)


def _draw(axes: Any, heatmap: Heatmap) -> None:
    axes.imshow(_colours(heatmap), interpolation="nearest", aspect="auto" if heatmap.is_numbered else "equal")
    axes.set_title(heatmap.title, fontsize=10)
    axes.set(xticks=[], yticks=[])  # matplotlib writes a tick's label only as it saves, too late to make it legible
    for place, label in enumerate(heatmap.columns):
        turn = 0 if heatmap.is_numbered else 90
        axes.annotate(label, (place, 0), (0, -3), ("data", "axes fraction"), rotation=turn, **BELOW)
    for place, label in enumerate(heatmap.rows):
        axes.annotate(label, (0, place), (-3, 0), ("axes fraction", "data"), **BESIDE)
    is_roomy = len(heatmap.columns) <= 13
    for column, value in enumerate(heatmap.values[0]) if heatmap.is_numbered else ():
        options = {"ha": "center", "va": "center", "fontsize": 8, "rotation": 0 if is_roomy else 90}
        axes.text(column, 0, f"{value:.2f}", color=_ink(value, heatmap), **options)
