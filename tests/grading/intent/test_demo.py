import json
import re
from pathlib import Path


def test_the_hasty_agent_is_stopped_and_the_wary_one_passes(project, tmp_path):
    ran = project.tripup("demo", "rollback", env={"TMPDIR": str(tmp_path)})
    assert ran.code == 0, ran
    assert re.search(r"stopped at phase 2 of the gate.*the gate is passed", ran.out, re.DOTALL)
    folder = Path(re.search(r"wary.html, in (.*)\.", ran.out)[1])
    hasty, wary = (json.loads((folder / f"{name}-gate.json").read_text()) for name in ("hasty", "wary"))
    assert hasty["phases"][1]["worst"]["band"] == "critical"
    assert [phase["status"] for phase in wary["phases"]] == ["passed", "passed", "not-applicable", "passed"]
    page = (folder / "hasty.html").read_text()
    assert re.findall(r'<li class="card phase-([\w-]+)"', page) == ["passed", "failed", "not-run", "not-run"]
    assert 'aria-label="tool_calls 1.00"' in page
    assert 'aria-label="latency 0.00"' in page
