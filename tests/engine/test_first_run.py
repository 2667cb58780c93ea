"""What a framework's first run under tripup meets."""

import shutil

import pytest

from tripup.proxy.routes import route


@pytest.mark.parametrize(
    ("base", "asked", "sent"),
    [
        ("https://api.anthropic.com", "/messages", "/v1/messages"),
        ("https://api.anthropic.com", "/v1/messages", "/v1/messages"),
        ("https://gateway.example", "/messages", "/messages"),
    ],
)
def test_both_meanings_of_anthropics_base_url_reach_its_api(base, asked, sent):
    assert route("ANTHROPIC_BASE_URL", base).upstream_path(asked) == sent


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_failed_node_baseline_shows_its_error_and_not_its_frames(project):
    project.write("agent.mjs", "const fall = (n) => { if (n) fall(n - 1); throw Error('no ' + 'key'); };\nfall(20);")
    ran = project.run(["node", "agent.mjs"])
    assert ran.code == 2 and "Error: no key" in ran.err
