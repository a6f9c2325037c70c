"""Figures, drawn with the optional `plots` extra."""

import unicodedata
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..files import staging_file

FORMATS = (".png", ".pdf", ".svg")
NOT_TEXT = ("Cc", "Cs")  # control characters, and what is left of bytes in a file's name


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"--plot {path} must end in {', '.join(FORMATS)}")


@contextmanager
def figure(path: Path, size: tuple[float, float]) -> Iterator[Any]:
    """A matplotlib figure, saved when the block ends. A `$` in its text stays a dollar."""
    check_format(path)
    with require("matplotlib", "plots", "--plot").rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        drawn = require("matplotlib.figure", "plots", "--plot").Figure(size, layout="constrained")
        yield drawn
        _make_text_legible(drawn, viewer_has_fonts=path.suffix.lower() == ".svg")
        with staging_file(path) as staged, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            drawn.savefig(staged, dpi=120)


def _make_text_legible(drawn: Any, viewer_has_fonts: bool) -> None:
    """Adds the system's fonts for the characters that matplotlib's own lacks.

    A character that no font has is written as its code point, and not as a box. An SVG file keeps it as text.
    """
    from matplotlib import font_manager, ft2font, text

    def characters(file: str) -> set[str]:
        try:
            return set(map(chr, ft2font.FT2Font(file).get_charmap()))
        except (OSError, RuntimeError):  # one that has gone, or has no outlines
            return set()

    labels, usual = drawn.findobj(text.Text), font_manager.findfont(font_manager.FontProperties())
    missing = {one for label in labels for one in label.get_text() if one.isprintable()} - characters(usual)
    families = [ft2font.FT2Font(usual).family_name]
    for font in font_manager.fontManager.ttflist:
        if missing and not font.name.startswith("Last Resort") and (found := missing & characters(font.fname)):
            families.append(font.name)
            missing -= found

    def legible(one: str) -> str:
        is_drawn = one == "\n" or (
            (one not in missing or viewer_has_fonts) and unicodedata.category(one) not in NOT_TEXT
        )
        return one if is_drawn else f"[U+{ord(one):04X}]"

    for label in labels:
        label.set_text("".join(map(legible, label.get_text())))
        if families[1:]:
            label.set_fontfamily(families)


def two_dimensions(vectors: np.ndarray) -> np.ndarray:
    """[points, width] -> [points, 2] by Barnes-Hut t-SNE, as in Cho et al. (2014). It is seeded."""
    if len(np.unique(vectors, axis=0)) < 3:
        raise InputError("--plot needs at least 3 different vectors")
    tsne = require("sklearn.manifold", "plots", "--plot").TSNE
    return tsne(perplexity=min(30, (len(vectors) - 1) / 3), random_state=1).fit_transform(vectors)


def draw_map(drawn: Any, labels: Sequence[str], points: np.ndarray) -> None:
    axes = drawn.subplots()
    axes.scatter(*points.T, s=4)
    for label, point in zip(labels, points, strict=True):
        axes.annotate(label[:60], point, xytext=(2, 2), textcoords="offset points", fontsize=7).set_in_layout(False)
    axes.margins(0.1)
    axes.set_axis_off()


def draw_lines(axes: Any, curves: Mapping[str, Mapping[Any, float]], x_label: str, y_label: str) -> None:
    lines = [axes.plot(list(points), list(points.values()), marker="o")[0] for points in curves.values()]
    axes.legend(lines, list(curves))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
