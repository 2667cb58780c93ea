"""Files that a released tripup wrote. Every later one must open them: add samples, and never change these."""

import shutil
from pathlib import Path

import pytest
from support.filed import command

from tripup.core.verdicts import REPORT_FORMAT
from tripup.report import accepted
from tripup.store.catalog.database import MIGRATIONS

SAMPLES = Path(__file__).with_name("samples")


def test_each_current_format_has_a_sample():
    names = {f"catalog-{len(MIGRATIONS)}.db", f"report-{REPORT_FORMAT}.json", f"accepted-{accepted.FORMAT}.toml"}
    assert names <= {path.name for path in SAMPLES.iterdir()}


@pytest.mark.parametrize("use", ["as the catalog", "as an export"])
def test_the_catalog_and_its_histories(use, capsys):
    if use == "as an export":
        assert command(capsys, "import", shutil.copy(SAMPLES / "catalog-1.db", "."))[0] == 0
    else:
        Path(".tripup").mkdir()
        shutil.copy(SAMPLES / "catalog-1.db", ".tripup/catalog.db")
    shown = command(capsys, "show", "d059")[1]
    assert "user: Refund order A1001 in full." in shown and "<< FAULT stream-cut" in shown
    assert 'step 5: POST /refunds {"order_id": "A1001", "amount": 14}' in shown
    code, output, _ = command(capsys, "diff", "sample", SAMPLES / "report-1.json")
    assert code == 0 and "4 cases unchanged" in output and "nothing that tripup fingerprints" in output
    assert command(capsys, "runbook")[0] == command(capsys, "publish", "site", "--author", "me")[0] == 0


def test_the_report_and_the_accepted_failures(capsys):
    assert command(capsys, "merge", SAMPLES / "report-1.json")[0] == 1
    shutil.copy(SAMPLES / "accepted-1.toml", "tripup-accepted.toml")
    code, output, _ = command(capsys, "merge", SAMPLES / "report-1.json")
    assert code == 0 and "2 accepted failures" in output
