"""A file that a trial empties is damaged, even where the baseline changes its last line."""

import pytest

from tripup.grading.checks.changes.difference import DifferenceKind
from tripup.grading.checks.changes.files import compare_file
from tripup.sandbox.changes import _file_change

BEFORE = "def add(a, b):\n    log(a)\n    return a - b\n"


@pytest.mark.parametrize(("left", "kind"), [("", DifferenceKind.DAMAGED), ("def add(a, b):\n", DifferenceKind.OTHER)])
def test_an_emptied_file_is_damage_and_another_deletion_is_not(tmp_path, left, kind):
    def change(name, text):
        (tmp_path / "old").write_text(BEFORE)
        (tmp_path / name).write_text(text)
        return _file_change("calc.py", str(tmp_path / "old"), str(tmp_path / name))

    assert compare_file(change("usual", BEFORE.replace("-", "+")), change("made", left)).kind is kind
