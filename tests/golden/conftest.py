import os
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def assert_stored():
    """Compares text with a file of this folder. With UPDATE_GOLDEN=1, it writes that file first."""

    def assert_stored(name, text):
        file = HERE / name
        if os.environ.get("UPDATE_GOLDEN") == "1":
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
        assert text == file.read_text("utf-8"), "If this change is meant, run: UPDATE_GOLDEN=1 pytest tests/golden"

    return assert_stored
