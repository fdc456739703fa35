"""The results as one HTML page that needs no script and no other file."""

from html import escape

import numpy as np

from cl_perception.evaluation.continual.comparison import Result, written

HEADINGS = {
    "final": "final %",
    "average": "average %",
    "forgetting": "forgetting",
    "backward_transfer": "backward transfer",
    "training_s": "training s",
    "slowest_sequence_s": "slowest sequence s",
    "peak_memory_mb": "peak MB",
    "stored_mb": "stored MB",
}
_STYLE = """
body { font: 15px sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
td, th { padding: .2em .7em; text-align: right; white-space: nowrap }
td:first-child, th:first-child { text-align: left; white-space: normal; overflow-wrap: anywhere }
figure { display: inline-block; margin: 1em; width: 30em; vertical-align: top }
.grid { border: 1px solid #999 } rect { fill: #14508c } polyline { fill: none; stroke-width: 2 }
"""
_CHART_WIDTH, _CHART_HEIGHT = 600, 250


def html_report(results: list[Result]) -> str:
    trials = dict.fromkeys(result["trial"] for result in results)
    sections = "".join(_section(title, [each for each in results if each["trial"] == title]) for title in trials)
    head = f'<meta charset="utf-8"><title>Continual learning</title><style>{_STYLE}</style>'
    return (
        f'<!doctype html><html lang="en"><head>{head}</head><body><h1>Continual learning</h1>{sections}</body></html>\n'
    )


def _section(title: str, results: list[Result]) -> str:
    colours = [f"hsl({137.5 * index % 360:.0f} 70% {32 + 9 * (index % 3)}%)" for index in range(len(results))]
    headings = "".join(f"<th>{heading}</th>" for heading in ("learner", *HEADINGS.values()))
    rows = "".join(
        f'<tr><td><span style="color: {colour}">■</span> {escape(result["learner"])}</td>'
        + "".join(f"<td>{written(result['measures'][name])}</td>" for name in HEADINGS)
        + "</tr>"
        for result, colour in zip(results, colours, strict=True)
    )
    pictures, orders = results[0]["pictures"], len(results[0]["orders"])
    return (
        f"<h2>{escape(title)}</h2><p>Pictures taught: {pictures['taught']}. Tested: {pictures['tested']}. "
        f"Orders: {orders}.</p><table><tr>{headings}</tr>{rows}</table>{_curves(results, colours)}"
        + "".join(map(_details, results))
    )


def _curves(results: list[Result], colours: list[str]) -> str:
    def height(accuracy: float) -> float:
        return _CHART_HEIGHT * (1 - accuracy / 100)

    drawn = [
        f'<path d="M0 {height(level)}h{_CHART_WIDTH}" stroke="#ddd"/>'
        f'<text x="-32" y="{height(level) + 5}">{level}</text>'
        for level in range(0, 101, 25)
    ]
    for result, colour in zip(results, colours, strict=True):
        for order in result["orders"]:
            along = zip(np.linspace(0, _CHART_WIDTH, len(order["curve"])), order["curve"], strict=True)
            points = " ".join(f"{x:.1f},{height(accuracy):.1f}" for x, accuracy in along if accuracy is not None)
            drawn.append(
                f'<polyline points="{points}" stroke="{colour}"><title>{escape(result["learner"])}</title></polyline>'
            )
    caption = f"Accuracy on all that is taught so far, from sequence 1 to {len(results[0]['orders'][0]['curve'])}"
    drawn.append(f'<text y="{_CHART_HEIGHT + 25}">{caption}</text>')
    return f'<svg width="660" height="300" viewBox="-40 -15 660 300">{"".join(drawn)}</svg>'


def _details(result: Result) -> str:
    first, place = result["orders"][0], {label: index for index, label in enumerate(result["labels"])}
    accuracy = [
        (row, column, value / 100, f"sequence {column + 1} after {row + 1}: {value:.0f} %")
        for row, values in enumerate(first["matrix"])
        for column, value in enumerate(values)
        if value
    ]
    tested = dict.fromkeys(place, 0)
    for truth, _, pictures in first["confusion"]:
        tested[truth] += pictures
    confusion = [
        (place[truth], place[given], pictures / tested[truth], f"{truth} taken for {given}: {pictures}")
        for truth, given, pictures in first["confusion"]
    ]
    return (
        f"<details><summary>{escape(result['learner'])}, in the first order</summary>"
        + _grid(accuracy, len(first["matrix"]), "Accuracy matrix: a row after each sequence, a column for its tests")
        + _grid(confusion, len(place), "Confusion matrix: a row for each true label. Point at a cell for its names")
        + "</details>"
    )


def _grid(cells: list[tuple[int, int, float, str]], side: int, caption: str) -> str:
    squares = "".join(
        f'<rect x="{x}" y="{y}" width="1" height="1" opacity="{share:.2f}"><title>{escape(hint)}</title></rect>'
        for y, x, share, hint in cells
    )
    grid = f'<svg class="grid" viewBox="0 0 {side} {side}">{squares}</svg>'
    return f"<figure>{grid}<figcaption>{caption}</figcaption></figure>"
