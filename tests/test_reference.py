import msgspec
import pytest

from scripts import reference


def test_the_reference_is_current():
    written = {path: path.read_text(encoding="utf-8") for path in reference.OUTPUT_DIRECTORY.glob("*.md")}
    assert written == reference.render_pages(), "Run: uv run python scripts/reference.py"


class Sample(msgspec.Struct):
    explained: int = 1
    """It has a meaning."""
    bare: int = 2


def test_an_undocumented_setting_is_reported():
    with pytest.raises(SystemExit, match=r"Sample\.bare"):
        reference.extract_field_docstrings(Sample)
