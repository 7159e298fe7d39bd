"""Saving the analyses' figures."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from reweigh.files import replacing

FOLDER = Path("figures")


def save_figures(figures: Mapping[str, Figure]) -> None:
    FOLDER.mkdir(exist_ok=True)
    print()
    for name, figure in figures.items():
        with replacing(FOLDER / name) as file:
            figure.savefig(file, format="png", dpi=300)
        print(f"Wrote {FOLDER / name}")
