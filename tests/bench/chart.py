"""Draws our time over the strongest peer's for each row of one precision. A bar that ends left of 1 is a win."""

import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from report import PEER_NAMES, ms, ours, ratio, timed_beside
from rows import MATMUL, Record

WIN, LOSS = "#2b7bba", "#d9822b"


def draw(results: Record, path: Path) -> None:
    models = [row for row in results["rows"] if row["model"] != MATMUL and row["precision"] in ("fp32", "fp16")]
    peer = next((peer for peer in reversed(PEER_NAMES) if timed_beside(models, peer)), None)
    if not peer:
        raise ValueError("no row was timed beside a peer, so there is nothing to draw")
    rows = timed_beside(models, peer)
    ratios = [ratio(row, peer) for row in rows]

    figure = Figure(figsize=(8, 1.3 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    names = [f"{row['model']}, batch {row['batch']}, {row['precision']}" for row in rows]
    bars = axes.barh(names, ratios, color=[WIN if value <= 1 else LOSS for value in ratios])
    labels = [f"{ms(ours(row, 'median_ms'))} against {ms(row['sides'][peer]['median_ms'])} ms" for row in rows]
    axes.bar_label(bars, labels, padding=4, fontsize=9, bbox={"color": "white", "pad": 0.5})
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlim(0, 1.4 * max(1, *ratios))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    mean = statistics.geometric_mean(ratios)
    axes.set_xlabel(f"gpufuse's time ÷ {PEER_NAMES[peer]}'s (less is better); geometric mean {mean:.2f}")
    figure.suptitle(ours(rows[0], "device"), fontsize=11)
    with matplotlib.rc_context({"svg.hashsalt": "gpufuse", "svg.fonttype": "none"}):  # small, and the same each time
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
