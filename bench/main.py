"""Runs poold beside its peers. Exits with 1 if a target is missed."""

import argparse
import sys
from itertools import chain
from pathlib import Path

import report
import wide
from rows import ROWS, Row
from shared_wide import shared_features

TABLES = {
    "features": wide.features,
    "history": wide.history,
    "steady": wide.steady,
    "latency": wide.latency,
    "shared": shared_features,
}


def measure(row: Row, runs: int) -> report.Result:
    result = report.Result(row, [], {name: [] for name in row.peers})
    for _ in range(runs * row.repeats):  # In turn, so that a slow spell of the machine falls on all alike.
        result.poold.append(row.poold())
        for name, contestant in row.peers.items():
            result.peers[name].append(contestant())
    return result


def main() -> int:
    known = [row.name for row in ROWS] + list(TABLES)
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"all by default: {' '.join(known)}")
    parser.add_argument("--runs", type=int, default=3, help="of each comparison (3)")
    parser.add_argument("--chart", type=Path, help="write a chart of the comparisons, as SVG")
    options = parser.parse_args()
    parts = options.parts or known
    if unknown := set(parts) - set(known):
        parser.error(f"unknown parts: {' '.join(unknown)}")

    results: list[report.Result] = []
    for row in (row for row in ROWS if row.name in parts):
        results.append(measure(row, options.runs))
        print(*([report.HEADER] if len(results) == 1 else []), results[-1].line(), sep="\n", flush=True)
    if options.chart:
        options.chart.write_text(report.chart(results))
    for name in (name for name in TABLES if name in parts):
        print()
        lines = TABLES[name]()
        header = next(lines)
        for cells in chain([header, ["---"] * len(header)], lines):
            print("| " + " | ".join(cells) + " |", flush=True)
    return 0 if all(result.is_met() for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
