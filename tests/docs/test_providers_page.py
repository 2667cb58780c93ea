"""The table of dialects in docs/providers.md is held to the dialects that exist."""

import re
from importlib.metadata import packages_distributions
from pathlib import Path

from protocols.sdks import SDKS, client

from tripup.protocols import DIALECTS

PAGE = (Path(__file__).parents[2] / "docs" / "providers.md").read_text(encoding="utf-8")


def rows():
    table = PAGE[PAGE.index("| Dialect |") :].partition("\n\n")[0]
    cells = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    return [(name, row[-1]) for row in cells for name in re.findall(r"`(.+?)`", row[0])]


def test_the_table_lists_each_dialect_once():
    assert sorted(name for name, _ in rows()) == sorted(DIALECTS)


def test_each_row_names_a_version_of_the_sdk_that_tests_it():
    distributions = packages_distributions() | {"botocore": ["boto3"]}
    for name, tested_with in rows():
        found = re.fullmatch(r"`([\w-]+)` \d+\.\d+\.\d+", tested_with)
        sdk = client(SDKS[name].name, "http://127.0.0.1:9")
        assert found and found[1] in distributions[type(sdk).__module__.partition(".")[0]], name
