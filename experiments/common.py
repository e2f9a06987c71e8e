"""What the scripts share. With `--small`, a script runs at a size that only shows that it works."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

SMALL = "--small" in sys.argv


def size(full, small):
    return small if SMALL else full


def folder(name):
    """Where a long run saves, so that the script resumes it or only redraws it."""
    return None if SMALL else f"runs/{name}"


def panels(count=1, **kind):
    figure = plt.figure(figsize=(max(5 * count, 6.4), 4), layout="constrained")
    return figure.subplots(1, count, subplot_kw=kind)


def landmark(what, measured, expected):
    print(f"{what}: {float(measured):.5g} (expected {expected})")


def save():
    """Save the current figure under the script's name."""
    path = Path("figures", Path(sys.argv[0]).stem + ".png")
    path.parent.mkdir(exist_ok=True)
    plt.savefig(path, dpi=100)
    print(f"Saved {path}")
