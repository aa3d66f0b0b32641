"""Charts as inline SVG. Text stays text, so the reader's browser supplies Japanese fonts."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from modelyard.components.evaluation.metrics import Curve
from modelyard.tables.table import Array

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#222222", "#8c564b", "#7f7f7f")
GUIDE = "#8a939c"
MOST_POINTS = 200
MOST_DOTS = 1000
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "modelyard",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GUIDE,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ec",
}


class Line(NamedTuple):
    curve: Curve
    colour: str
    dashed: bool = False
    dots: bool = False


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def shades(count: int) -> list[str]:
    """Colours for ordered ranges, from light to dark."""
    return [matplotlib.colors.to_hex(matplotlib.colormaps["YlGnBu"](x)) for x in np.linspace(0.08, 0.92, count)]


def share_chart(
    lines: Sequence[Line], x_label: str, y_label: str, diagonal: bool = True, mark: tuple[float, float] | None = None
) -> Markup:
    """Curves on two axes that run from 0 to 100%."""
    with matplotlib.rc_context(STYLE):
        axes = _axes(x_label, y_label)
        if diagonal:
            axes.plot([0, 1], [0, 1], color=GUIDE, linewidth=1)
        for (x, y, _), line_colour, dashed, dots in lines:
            kept = np.unique(np.linspace(0, len(x) - 1, MOST_POINTS).astype(int))
            axes.plot(x[kept], y[kept], "--" if dashed else ".-" if dots else "-", color=line_colour, clip_on=False)
        if mark:
            axes.plot([mark[0], mark[0], 0], [0, mark[1], mark[1]], ":", color="#222222", marker="o", markevery=[1])
        axes.set(xlim=(0, 1), ylim=(0, 1))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(np.linspace(0, 1, 5))
            axis.set_major_formatter(PercentFormatter(1, 0))
        return _svg(axes)


def stacked_chart(shares: Array, x_label: str, y_label: str) -> Markup:
    """A bar for each row of the (bars, layers) `shares`, with the last layer at the bottom."""
    with matplotlib.rc_context(STYLE):
        axes = _axes(x_label, y_label)
        positions, floor = np.arange(len(shares)) + 1, np.zeros(len(shares))
        for layer, shade in reversed(list(zip(shares.T, shades(shares.shape[1]), strict=True))):
            axes.bar(positions, layer, bottom=floor, color=shade, width=0.85)
            floor = floor + layer
        axes.set(xticks=positions, ylim=(0, 1))
        axes.grid(visible=False)
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        return _svg(axes)


def scatter_chart(x: Array, y: Array, x_label: str, y_label: str, slope: float) -> Markup:
    """A sample of the points, with a guide line through the origin."""
    with matplotlib.rc_context(STYLE):
        axes = _axes(x_label, y_label)
        shown = np.random.default_rng(0).permutation(len(x))[:MOST_DOTS]
        axes.plot(x[shown], y[shown], ".", color=COLOURS[0], alpha=0.35, markeredgewidth=0, markersize=7)
        ends = np.array([x[shown].min(), x[shown].max()])
        axes.plot(ends, slope * ends, color="#222222", linewidth=1)
        axes.locator_params(nbins=5)
        return _svg(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(4, 3.5)).add_axes((0.2, 0.14, 0.73, 0.82))
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _svg(axes: Axes) -> Markup:
    drawing = io.StringIO()
    assert isinstance(axes.figure, Figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        axes.figure.savefig(drawing, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    svg = drawing.getvalue()
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"|<style.*?</style>', "", svg[svg.index("<svg") :]))
