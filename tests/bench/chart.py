"""Draws the results: weft's time as a share of each peer's, and the Little's law experiment."""

import statistics

import matplotlib
from matplotlib.figure import Figure

COSTS = ("ns", "CPU us")


def draw_ratios(axes, comparisons):
    rows = [c for c in comparisons if c.group in ("micro", "http", "mariadb", "varnish")]
    points = {}
    for row, comparison in enumerate(rows):
        metric = next(m for m in comparison.metrics() if m in COSTS)
        for peer in comparison.peers():
            ratio = statistics.median(comparison.ratios(peer, metric))
            points.setdefault(peer, []).append((ratio, row))
    for (peer, pairs), marker in zip(points.items(), "osD^vP*"):
        axes.scatter(*zip(*pairs), label=peer, marker=marker)
    axes.set_yticks(range(len(rows)), [c.title for c in rows])
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="weft's time or CPU over the peer's (left of 1: weft wins)")


def draw_little(axes, comparisons):
    lines = {}
    for comparison in (c for c in comparisons if c.group == "little"):
        for name, runs in comparison.runs.items():
            rate = statistics.median(run["tx/s"] for run in runs)
            lines.setdefault(name, []).append((comparison.size, rate))
    for name, pairs in lines.items():
        axes.plot(*zip(*pairs), marker="o", label=name)
    axes.set(xscale="log", yscale="log", xlabel="threads, each waiting 100 ms a transaction")
    axes.set(ylabel="transactions per second")


def draw(comparisons, path):
    matplotlib.rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(9, 9), layout="constrained")
    for axes, plot in zip(figure.subplots(2, height_ratios=[3, 2]), (draw_ratios, draw_little)):
        plot(axes, comparisons)
        axes.grid(alpha=0.3)
        if axes.has_data():
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path, metadata={"Date": None})
