"""Draw the README's plot from the accuracy and speed tables of docs/benchmarks.md."""

from itertools import dropwhile, takewhile

from matplotlib.figure import Figure

from benchmarks.common.options import CHECKOUT

TITLES = {"trec6": "TREC-6: questions", "ag_news": "AG News: summaries", "imdb": "IMDB: reviews"}
COLOURS = {"textblend": "#c2410c", "fastText": "#475569", "model2vec": "#475569"}
_KERNEL = "avx512"
_ABOVE = {"xytext": (0, 8), "ha": "center"}
_BESIDE = {"xytext": (8, 0), "va": "center"}  # for a point close to the axis


def first_table(page: str, heading: str) -> list[dict[str, str]]:
    lines = page.split(f"\n## {heading}\n")[1].splitlines()
    table = takewhile(bool, dropwhile(lambda line: not line.startswith("|"), lines))
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table)
    return [dict(zip(header, row, strict=True)) for row in rows]


def points(page: str, set_name: str) -> dict[str, tuple[float, float]]:
    """Each contender's microseconds and accuracy."""
    scores = next(row for row in first_table(page, "Accuracy") if row["Set"] == set_name)
    times = {
        row["Contender"].removesuffix(f" {_KERNEL}"): float(row["Batched, µs"])
        for row in first_table(page, "Speed")
        if row["Set"] == set_name
    }
    return {name: (times[name], float(scores[name].split()[0])) for name in COLOURS}


def main() -> None:
    page = (CHECKOUT / "docs" / "benchmarks.md").read_text("utf-8")
    figure = Figure(figsize=(9, 2.8), dpi=120, layout="constrained")
    for axes, (set_name, title) in zip(figure.subplots(1, 3), TITLES.items(), strict=True):
        found = points(page, set_name)
        for name, point in found.items():
            axes.plot(*point, "o", color=COLOURS[name], markersize=8)
            place = _BESIDE if name == "textblend" else _ABOVE
            axes.annotate(name, point, color=COLOURS[name], textcoords="offset points", **place)
        axes.margins(y=0.25)
        slowest = max(time for time, _ in found.values())
        axes.set(title=title, xlabel="µs per text", xlim=(-0.05 * slowest, 1.2 * slowest))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Test accuracy, %")
    figure.savefig(CHECKOUT / "docs" / "headline.png")


if __name__ == "__main__":
    main()
