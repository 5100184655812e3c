"""Draws docs/speed.svg from the tables of bench/compare.py in docs/performance.md."""

import argparse
import math
import re
import sys
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
COLUMN = "faster of ORT and OpenVINO / boxwright"
MEAN = "geometric mean"

# No background, and only mid-tones, so that it reads on a light page and on a dark one.
INK = "#768390"
COLOURS = ["#2f81f7", "#d9730d", "#2da44e", "#a371f7"]
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 760, 180, 50, 84, 30
BAR, GAP = 12, 10

Speeds = dict[str, dict[str, float]]  # By thread count, then by model.


def read_speeds(markdown: str) -> Speeds:
    speeds: Speeds = {}
    for table in re.findall(r"^\| network, \d+ threads? \|.*(?:\n\|.*)+", markdown, re.MULTILINE):
        headings, _, *rows = (
            [cell.strip(" *`") for cell in line.split("|")[1:-1]] for line in table.splitlines()
        )
        if COLUMN in headings:
            column = headings.index(COLUMN)
            found = {row[0]: float(row[column]) for row in rows if row[column]}
            speeds.setdefault(headings[0].removeprefix("network, "), found)
    return speeds


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR - 1}" rx="2" fill="{colour}"/>'


def draw(speeds: Speeds) -> str:
    models = list(next(iter(speeds.values())))
    pitch = BAR * len(speeds) + GAP
    bottom = TOP + pitch * len(models)
    most = max(1, *(speed for series in speeds.values() for speed in series.values()))
    unit = (WIDTH - LEFT - RIGHT) / most
    title = "Speed relative to the faster of ONNX Runtime and OpenVINO"
    parts = [
        f"<title>{title}</title>",
        text(8, 22, title, 'font-size="17" font-weight="bold"'),
        text(8, 42, "The network alone, in float32. Longer is faster."),
    ]
    for tick in range(math.floor(most) + 1):
        x = LEFT + tick * unit
        parts.append(f'<path d="M{x:.1f} {TOP - 6}V{bottom}" stroke="{INK}" stroke-opacity=".3"/>')
        label = "1\N{MULTIPLICATION SIGN}, level" if tick == 1 else f"{tick}\N{MULTIPLICATION SIGN}"
        parts.append(text(x, bottom + 18, label, 'text-anchor="middle"'))
    for row, model in enumerate(models):
        style = 'text-anchor="end"' + ' font-weight="bold"' * (model == MEAN)
        parts.append(text(LEFT - 10, TOP + row * pitch + BAR * len(speeds) / 2 + 4, model, style))
    for index, (threads, series) in enumerate(speeds.items()):
        colour, x = COLOURS[index % len(COLOURS)], LEFT + 110 * index
        parts += [bar(x, 57, 18, colour), text(x + 24, 67, threads)]
        for row, model in enumerate(models):
            if model in series:
                y, width = TOP + row * pitch + index * BAR, series[model] * unit
                style = 'font-size="11"' + ' font-weight="bold"' * (model == MEAN)
                parts.append(bar(LEFT, y, width, colour))
                parts.append(text(LEFT + width + 5, y + BAR - 2, f"{series[model]:.2f}", style))
    level = f"M{LEFT + unit:.1f} {TOP - 6}V{bottom}"
    parts.append(f'<path d="{level}" stroke="{INK}" stroke-width="1.5" stroke-dasharray="4 3"/>')
    height = bottom + BOTTOM
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" fill="{INK}" font-size="13" '
        'font-family="Helvetica, Arial, sans-serif">'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, default=DOCS / "performance.md")
    parser.add_argument("-o", "--output", type=Path, default=DOCS / "speed.svg")
    arguments = parser.parse_args()
    speeds = read_speeds(arguments.source.read_text(encoding="utf-8"))
    if not speeds:
        sys.exit(f'{arguments.source} has no table "network, N threads" with a column "{COLUMN}"')
    arguments.output.write_text(draw(speeds), encoding="utf-8")


if __name__ == "__main__":
    main()
