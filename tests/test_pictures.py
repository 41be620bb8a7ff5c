"""The manual's pictures and the script that redraws them."""

import runpy
from pathlib import Path

import pytest
from PIL import Image

DOCS = Path(__file__).parent.parent / "docs"
SCRIPT = runpy.run_path(str(DOCS / "draw_pictures.py"))


def test_every_picture_is_shown_by_a_page_and_drawn_by_the_script():
    writers = SCRIPT["shown_pictures"]()
    assert {path.name for path in (DOCS / "images").iterdir()} == {f"{name}.png" for name in writers}
    assert [name for name, write in writers.items() if write is None] == []


@pytest.mark.parametrize("name", ["figure-4.3", "lake"])
def test_a_function_or_an_example_draws_a_picture_in_256_colours(name, tmp_path):
    SCRIPT["redraw"]([name], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}.png"]
    with Image.open(tmp_path / f"{name}.png") as picture:
        assert picture.mode == "P"
        assert len(picture.getcolors()) > 20


def test_an_unknown_picture_is_refused_before_any_is_drawn(tmp_path):
    with pytest.raises(SystemExit, match="No page shows lakes"):
        SCRIPT["redraw"](["figure-4.3", "lakes"], tmp_path)
    assert not list(tmp_path.iterdir())
