"""Learning curves as coordinates, which a template renders as SVG."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ferbench.report.results import Run

WIDTH, HEIGHT = 260, 130
"""The size of the plot area, in SVG user units."""
_VALIDATION_PREFIX = "validation_"


@dataclass
class Line:
    """The (epoch, value) points of one fold."""

    fold: str
    validation: bool
    points: list[tuple[float, float]]
    chosen: tuple[float, float] | None
    """The point at the fold's selected epoch, if any."""


@dataclass
class Chart:
    """One logged quantity, with a training and a validation line per fold."""

    title: str
    lines: list[Line]
    epochs: tuple[float, float]
    values: tuple[float, float]
    """The limits of the y axis; `epochs` has those of the x axis."""

    def to_svg_coordinates(self, point: tuple[float, float]) -> tuple[float, float]:
        """Map (epoch, value) to (x, y) from the top left corner of the plot area."""
        x, y = (
            (value - low) / (high - low) if high > low else 0.5
            for value, (low, high) in zip(point, (self.epochs, self.values), strict=True)
        )
        return round(x * WIDTH, 1), round((1 - y) * HEIGHT, 1)


def iter_charts(run: Run) -> Iterator[Chart]:
    """Yield one chart per numeric quantity that the run's folds logged by epoch."""
    quantities = defaultdict(list)
    for fold, summary in run.details["folds"].items():
        curve, chosen_epoch = summary.get("curve"), summary.get("chosen", {}).get("epoch")
        series: dict[str, dict[float, float]] = defaultdict(dict)
        # Other estimators store data of a different structure under "curve".
        for record in curve if isinstance(curve, list) else ():
            for name, value in record.items() if isinstance(record, dict) else ():
                if name != "epoch" and "epoch" in record and _is_number(value):
                    series[name][record["epoch"]] = value
        for name, values in series.items():
            chosen_point = (chosen_epoch, values[chosen_epoch]) if chosen_epoch in values else None
            line = Line(fold, name.startswith(_VALIDATION_PREFIX), [*values.items()], chosen_point)
            quantities[name.removeprefix(_VALIDATION_PREFIX)].append(line)
    for name, lines in quantities.items():
        x, y = zip(*(point for line in lines for point in line.points), strict=True)
        yield Chart(name.replace("_", " "), lines, (min(x), max(x)), (min(y), max(y)))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
