"""Draws the first table of docs/performance.md, as docs/figures/speed.png."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[2] / "docs"

table = (DOCS / "performance.md").read_text().split("\n## ")[0]
rows = re.findall(r"^\| (.+?) \| \S+ \| (.+?) \| ([\d.]+)× \|$", table, re.MULTILINE)[::-1]
ratios = [float(ratio) for _, _, ratio in rows]

ax = plt.figure(figsize=(8, 3.6), layout="constrained").subplots()
labels = [f"{work}\nagainst {peer}" for work, peer, _ in rows]
bars = ax.barh(labels, [ratio - 1 for ratio in ratios], left=1, color="#0072B2")
ax.bar_label(bars, [f"{ratio:g}×" for ratio in ratios], padding=3)
ax.axvline(1, color="black", linewidth=1)
ax.set(xscale="log", xlim=(0.25, 50), xlabel="our steps per second ÷ the baseline's")
ax.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
ax.minorticks_off()
plt.savefig(DOCS / "figures/speed.png", dpi=100)
