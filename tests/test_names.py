"""The source keeps to one meaning for each public class name."""

import ast
from collections import defaultdict
from pathlib import Path

import tripup


def test_no_class_name_means_two_things():
    homes = defaultdict(list)
    for path in Path(tripup.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(path.name)
    assert "Trial" in homes
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
