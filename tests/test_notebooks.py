import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def assert_clean(notebook):
    """Every cell ran, none complained, and each plot appears once."""
    for cell in notebook.cells:
        if cell.cell_type != "code":
            continue
        assert cell.execution_count
        faults = [o for o in cell.outputs if o.output_type == "error" or o.get("name") == "stderr"]
        assert not faults
        assert "Warning:" not in str(cell.outputs)
        images = sum("image/png" in output.get("data", {}) for output in cell.outputs)
        assert images == len(re.findall(r"\.plot(_\w+)?\(", cell.source)), cell.source


@each_notebook
def test_stored_with_its_outputs(path):
    assert_clean(nbformat.read(path, as_version=4))


@pytest.mark.slow
@each_notebook
def test_runs(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert_clean(notebook)


@pytest.mark.slow
def test_the_progress_bar_shows_and_then_clears():
    source = """
import time
from bayeslin import progress
with progress.showing("auto"):
    progress.stage("Sampling")
    time.sleep(4)
"""
    notebook, shown = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), []

    class Watcher(NotebookClient):
        def process_message(self, message, *rest):
            shown.append(message["content"].get("data", {}).get("text/plain", ""))
            return super().process_message(message, *rest)

    Watcher(notebook).execute()
    assert any("Sampling" in text for text in shown)
    assert [output.data for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
