"""The benchmark's figures as a Markdown table and as a chart."""

import math
import statistics
from dataclasses import dataclass
from html import escape

from rows import Row

HEADER = "| # | Work | poold | Others | Ratio | Target |\n|---|---|---|---|---|---|"


def figure(value: float) -> str:
    """To three digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def summary(values: list[float]) -> str:
    """The median, and half the range as a share of it."""
    median = statistics.median(values)
    return figure(median) + (f" ±{(max(values) - min(values)) / 2 / median:.0%}" if median and len(values) > 1 else "")


@dataclass
class Result:
    row: Row
    poold: list[float]
    peers: dict[str, list[float]]

    def ratio(self) -> float:
        first = next(iter(self.peers.values()), [1.0])
        return statistics.median(self.poold) / statistics.median(first)

    def is_rate(self) -> bool:
        return self.row.unit == "jobs/s"

    def is_met(self) -> bool:
        target = self.row.target
        return target is None or (self.ratio() >= target if self.is_rate() else self.ratio() <= target)

    def line(self) -> str:
        row = self.row
        others = "; ".join(f"{name} {summary(values)}" for name, values in self.peers.items())
        times = "×" if self.peers else ""
        verdict = "met" if self.is_met() else "**missed**"
        target = "" if row.target is None else f"{'≥' if self.is_rate() else '≤'} {row.target:g}{times}: {verdict}"
        ratio = figure(self.ratio()) + times if self.peers else ""
        return f"| {row.name} | {row.work} | {summary(self.poold)} {row.unit} | {others} | {ratio} | {target} |"


def chart(results: list[Result]) -> str:
    """How many times better poold is than each row's first peer, on a logarithmic scale."""
    shown = [result for result in results if result.peers and result.row.target]
    axis, per_decade, step = 560, 110, 24
    height = step * (len(shown) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 920 {height}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{axis}" y="18">times better than the peer (log scale)</text>',
    ]
    for place, result in enumerate(shown, 1):
        gain = result.ratio() if result.is_rate() else 1 / result.ratio()
        length, y = math.log10(gain) * per_decade, place * step + 8
        label = escape(f"{result.row.work}, against {next(iter(result.peers))}")
        colour = "#2b7a4b" if result.is_met() else "#c2571a"
        parts += [
            f'<text x="{axis - 40}" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{axis + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="17" fill="{colour}"/>',
            f'<text x="{axis + max(length, 0) + 6:.0f}" y="{y + 13}">{figure(gain)}×</text>',
        ]
    parts.append(f'<path d="M{axis} {step}V{height - 12}" stroke="#444"/></svg>')
    return "\n".join(parts) + "\n"
