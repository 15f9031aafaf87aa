"""The benchmark runner keeps the page right."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import _page  # noqa: E402


def test_a_section_is_rewritten_in_place(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Title\n")
    _page.write("first", "One.\n\nOld text.", "old table", [page])
    _page.write("second", "Two.", "other table", [page])
    _page.write("first", "One.\n\nNew text.", _page.table(["a"], [["x|y"]]), [page])
    text = page.read_text()
    assert text.startswith("# Title\n\n<!-- begin first -->\n## One\n\nNew text.\n\n| a |\n| --- |\n| x\\|y |\n")
    assert "old table" not in text and text.count("## ") == 2
    assert text.index("python -m benchmarks first") < text.index("other table")


def test_a_section_stays_on_the_page_that_has_it(tmp_path):
    first, second = pages = [tmp_path / "first.md", tmp_path / "second.md"]
    first.write_text("# First\n")
    second.write_text("# Second\n\n<!-- begin moved -->\n<!-- end moved -->\n")
    _page.write("moved", "Moved.", "new table", pages)
    assert first.read_text() == "# First\n" and "new table" in second.read_text()
