"""The README's chart: times as shares of the official package's, as an SVG file."""

from collections.abc import Iterator
from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path

from harness import Row

PATH = Path(__file__).parents[1] / "docs/speed.svg"
COLORS = {"ortc": "#0b7a75", "OpenVINO": "#d9a441", "official package": "#aab2bd"}
HEADLINES = {  # by a row's `work`
    "`ortc-style`, Candy, 720²": "Candy on a picture, start to end",
    "`ortc-style`, a folder of 16": "Candy on a folder of 16",
    "the geometric mean of the trained networks": "Picture networks, on average",
    "Candy": "Candy, among the best",
    "`prisma_portrait`": "A mask, among the worst",
    "ResNet-50": "ResNet-50",
    "`Session.run`, one Relu": "One call of a tiny model",
    "`Session.run`, MiniLM, 128 tokens": "MiniLM, a transformer",
}
WIDTH, LEFT, WHOLE = 720, 250, 330  # pixels; WHOLE is the length of the official package's bar
TOP, BAR, GAP = 64, 13, 12


def shares(rows: list[Row]) -> dict[str, dict[str, float]]:
    """For each headline, every contender's time. A row without a `work` adds a peer to the last."""
    groups = {}
    for work, headline in HEADLINES.items():
        first, *rest = dropwhile(lambda row, work=work: row.work != work, rows)
        peers = takewhile(lambda row: not row.work, rest)
        times = {"ortc": first.ours, "official package": first.theirs}
        times |= {row.peer: row.theirs for row in peers}
        groups[headline] = {name: time / first.theirs for name, time in times.items()}
    return groups


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, length: float, contender: str) -> str:
    size = f'width="{length:.0f}" height="{BAR - 1}"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} fill="{COLORS[contender]}"/>'


def shapes(groups: dict[str, dict[str, float]]) -> Iterator[str]:
    yield text(16, 26, "Time on two CPU cores. Shorter is faster.", 'font-weight="bold"')
    for index, contender in enumerate(COLORS):
        yield bar(LEFT + 110 * index, 38, BAR, contender)
        yield text(LEFT + 110 * index + 18, 49, contender)
    y = TOP
    for headline, times in groups.items():
        yield text(LEFT - 10, y + BAR * len(times) / 2 + 4, headline, 'text-anchor="end"')
        for contender in (name for name in COLORS if name in times):
            length = min(WHOLE * times[contender], WIDTH - LEFT - 50)
            yield bar(LEFT, y, length, contender)
            yield text(LEFT + length + 5, y + 10, f"{times[contender]:.2f}×", 'font-size="11"')
            y += BAR
        y += GAP


def draw(rows: list[Row]) -> None:
    groups = shares(rows)
    height = TOP + sum(BAR * len(times) + GAP for times in groups.values())
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"',
        ' font-family="sans-serif" font-size="13" fill="#24292f">',
        '<rect width="100%" height="100%" fill="white"/>',
        *shapes(groups),
        "</svg>\n",
    ]
    PATH.write_text("\n".join(lines), "utf-8")
