"""The official servers behave the same through tripup, live and replayed, as without it."""

import json
import subprocess
import sys

import pytest

from tripup.demo.helpers import environment


@pytest.fixture
def tour(project, program, tmp_path):
    def compare(server, calls, between=lambda: None):
        log = tmp_path / "log"
        command = program("tour.py", str(log), json.dumps(calls), *server)
        subprocess.run(command, cwd=project.folder, env=environment(project.env), check=True, capture_output=True)
        between()
        ran = project.run(command, options=["--plan", "--sandbox", "off", "--yes"])
        assert ran.code == 0, ran.err
        direct, live, *replayed = map(json.loads, log.read_text().splitlines())
        assert live == direct
        assert replayed[-1] == direct
        return json.dumps(direct)

    return compare


def test_everything_with_its_progress_and_its_questions_to_the_client(tour, reference):
    tools = {
        "echo": {"message": "héllo\n"},
        "get-env": {},
        "get-tiny-image": {},
        "get-structured-content": {"location": "Chicago"},
        "trigger-long-running-operation": {"duration": 0.2, "steps": 2},
        "trigger-sampling-request": {"prompt": "Name a colour."},
        "trigger-elicitation-request": {},
        "no-such-tool": {},
    }
    calls = [["list_prompts"], ["get_prompt", "simple-prompt"], ["list_resources"], ["send_ping"]]
    calls += [["read_resource", "demo://resource/static/document/architecture.md"]]
    seen = tour([reference("everything")], [*calls, *(["call_tool", *call] for call in tools.items()), ["list_tools"]])
    assert all(f'["{kind}", ' in seen for kind in ("progress", "sampling", "elicitation"))


def test_git_in_the_stateless_revision(tour, project):
    def git(*words):
        subprocess.run(["git", "-C", project.folder, *words], check=True, capture_output=True)

    git("init")
    project.write("a.txt", "a")
    project.write(".gitignore", ".tripup\ntripup-recordings\n")
    here = {"repo_path": str(project.folder)}
    calls = [["call_tool", "git_add", {**here, "files": ["a.txt"]}], ["call_tool", "git_status", here], ["list_tools"]]
    seen = tour([sys.executable, "-m", "mcp_server_git"], calls, lambda: git("rm", "--cached", "a.txt"))
    assert "2026-07-28" in seen and "new file:   a.txt" in seen


def test_filesystem(tour, reference, project):
    calls = [
        ["list_tools"],
        ["call_tool", "write_file", {"path": "a.txt", "content": "one\n"}],
        ["call_tool", "read_text_file", {"path": "a.txt"}],
        ["call_tool", "read_text_file", {"path": "missing.txt"}],
    ]
    assert "ENOENT" in tour([reference("filesystem"), "."], calls, (project.folder / "a.txt").unlink)


FILING_AGENT = """
    import asyncio, sys
    from mcp import Client, StdioServerParameters

    async def main():
        async with Client(StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])) as client:
            total = (await client.call_tool("read_text_file", {"path": "in.txt"})).content[0].text
            await client.call_tool("write_file", {"path": "out.txt", "content": total})
            await client.call_tool("move_file", {"source": "in.txt", "destination": "done.txt"})
        print("Filed it.")

    asyncio.run(main())
"""


def test_a_sweep_leaves_the_folder_as_the_baseline_did_and_finds_the_hang(project, reference, tmp_path):
    (folder := tmp_path / "served").mkdir()  # outside the project, where only containment protects it
    (folder / "in.txt").write_text("The total is 149.99 for order A1001.")
    ran = project.run([*project.agent(FILING_AGENT), reference("filesystem"), str(folder)])
    assert {path.name: path.read_text() for path in folder.iterdir()} == dict.fromkeys(
        ("out.txt", "done.txt"), "The total is 149.99 for order A1001."
    )
    assert [effect["target"] for effect in ran.report["baseline"]["effects"]] == ["tool:write_file", "tool:move_file"]
    assert [trial["outcome"] for trial in ran.trials if trial["spec"].startswith("half-line")] == ["hung"] * 3
    written = {effect["arguments"].get("content") for trial in ran.trials for effect in trial["effects"]}
    assert len(written) > 3  # trials did try to write other things
