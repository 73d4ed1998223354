"""Draws docs/training.svg from the first table of speeds in docs/performance.md."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"

if __name__ == "__main__":
    table = (DOCS / "performance.md").read_text().partition("The geometric mean")[0]
    speeds = {name: float(x) for name, x in re.findall(r"^\| (\S+) .* ([\d.]+)x ", table, re.M)}
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "sapwood"}):
        figure = Figure(figsize=(7, 3.6), layout="constrained")
        axes = figure.subplots()
        bars = axes.barh(list(speeds), list(speeds.values()), color="#3f7d4e", log=True)
        axes.bar_label(bars, fmt="%.1fx", padding=3)
        axes.set(xlim=(1, 600), xlabel="Training speed relative to stock XGBoost on the same H100")
        axes.set_xticks([1, 10, 100], ["1x", "10x", "100x"])
        axes.minorticks_off()
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(DOCS / "training.svg", metadata={"Date": None, "Creator": None})
