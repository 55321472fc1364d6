"""Every notebook runs, and each asserts the result that it states."""

import re
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def results(notebook):
    """The kinds of what each cell shows, printed text aside."""
    return [[sorted(x.data) for x in cell.outputs if "data" in x] for cell in code_cells(notebook)]


@each_notebook
def test_it_runs_and_shows_what_is_stored(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    stored = results(notebook)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    assert results(notebook) == stored


@each_notebook
def test_it_is_stored_from_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("assert " in cell.source for cell in cells)
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not any(output.output_type == "error" for output in outputs)
    assert not re.search(r"ipykernel_\d|site-packages|[\s\"']/\w+/\w+/", path.read_text("utf-8"))
