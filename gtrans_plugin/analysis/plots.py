"""Figures, drawn with the optional `plots` extra."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require
from ..files import staging_file

FORMATS = (".png", ".pdf", ".svg")


def check_format(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"--plot {path} must end in {', '.join(FORMATS)}")


@contextmanager
def figure(path: Path, size: tuple[float, float]) -> Iterator[Any]:
    """A matplotlib figure, saved when the block ends. A `$` in its text stays a dollar."""
    check_format(path)
    with require("matplotlib", "plots", "--plot").rc_context({"text.parse_math": False}):
        drawn = require("matplotlib.figure", "plots", "--plot").Figure(size, layout="constrained")
        yield drawn
        with staging_file(path) as staged:
            drawn.savefig(staged, dpi=120)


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
