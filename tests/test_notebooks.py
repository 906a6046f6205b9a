"""Each notebook runs from top to bottom, and is saved with its outputs."""

import os
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

pytestmark = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def has_plot(notebook):
    return any("image/png" in output.get("data", ()) for output in outputs_of(notebook))


def test_it_runs(path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    assert has_plot(NotebookClient(nbformat.read(path, 4), timeout=900).execute())


def test_it_is_saved_with_outputs_and_no_paths(path):
    notebook = nbformat.read(path, 4)
    assert has_plot(notebook)
    for output in outputs_of(notebook):
        output.get("data", {}).pop("image/png", None)
        assert not re.search(r"site-packages|/(tmp|home|Users)/|\.py\b", str(output))
