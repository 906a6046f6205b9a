"""Draw the output of ``bench speed --jax``: ``python -m benchmarks.plot IN.txt OUT.png``."""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

ROW = re.compile(
    r"^(?P<name>\w+) +[\d.]+ +(?P<ours>[\d.]+) "
    r".*numba (?P<numba>[\d.]+), jax (?P<jax>[\d.]+)",
    re.MULTILINE,
)
SERIES = {
    "numba": ("stock numba", "s", "#4c72b0"),
    "jax": ("stock JAX", "^", "#dd8452"),
    "ours": ("shapeproof", "o", "#000000"),
}


def main(source: str, target: str) -> None:
    rows = list(ROW.finditer(Path(source).read_text("utf-8")))
    names = [row["name"] for row in rows]
    figure, axes = plt.subplots(figsize=(7, 5.5), layout="constrained")
    for key, (label, marker, colour) in SERIES.items():
        times = [float(row[key]) for row in rows]
        axes.scatter(times, names, marker=marker, color=colour, label=label, zorder=2)
    axes.set(xscale="log", xlabel="µs per log-density and gradient (less is better)")
    axes.invert_yaxis()
    axes.grid(color="#e5e5e5")
    figure.legend(loc="outside upper center", ncols=len(SERIES), frameon=False)
    figure.savefig(target, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
