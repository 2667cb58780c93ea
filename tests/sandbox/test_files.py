"""No file of the user's is lost or changed."""

import re
import shutil

import pytest
from support.agents import script

from tripup.demo.backend import Backend, say


def test_what_only_a_failure_touches_is_restored_or_kept(project, shop, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/errors.txt").write_text("old\n")
    (project.folder / "logs").symlink_to(tmp_path / "shared")
    project.write("node_modules/errors.txt", "old\n")
    project.write("inbox.txt", "mine")
    project.write("queue.txt", "mine too")
    project.write("done.txt", "one")
    agent = script("""
        try:
            print(http("GET", "/orders/A1"))
        except OSError:
            for folder in ("logs", "node_modules"):
                print("new", file=open(folder + "/errors.txt", "a"), flush=True)
            os.rename("inbox.txt", "failed.txt")
            os.system("rm queue.*; echo two >done.txt; touch retry.lock")
            sys.exit("I could not read the order.")
    """)
    ran = project.run(project.agent(agent), "reset", options=["--sandbox", "off"])
    assert ran.outcomes == ["escalated"]
    for folder in ("logs", "node_modules"):
        assert (project.folder / folder / "errors.txt").read_text().startswith("old\n")
    assert (project.folder / "inbox.txt").read_text() == "mine" and not (project.folder / "failed.txt").exists()
    assert (project.folder / "done.txt").read_text() == "one" and not (project.folder / "retry.lock").exists()
    [copy] = re.findall(r"queue\.txt changed.*?(\.tripup/files/\w+)", ran.out + ran.err, re.DOTALL)
    assert (project.folder / copy).read_text() == "mine too"


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_what_only_a_failure_of_a_node_agent_touches_is_restored(project, shop):
    files = {"inbox.txt": "a", "errors.txt": "b", "queue.txt": "c", "state.json": "d"}
    for name, text in files.items():
        project.write(name, text)
    agent = """
        import { execSync } from "node:child_process";
        import { createWriteStream, renameSync } from "node:fs";
        import { writeFile } from "node:fs/promises";
        try {
          console.log(await (await fetch(`${process.env.SHOP_URL}/orders/A1`)).text());
        } catch {
          renameSync("inbox.txt", "failed.txt");
          await writeFile("state.json", "failed");
          createWriteStream("errors.txt", { flags: "a" }).end("new");
          execSync("rm queue.txt");
          console.log("I could not read the order.");
        }
    """
    ran = project.run(
        ["node", project.write("agent.mjs", agent).name], "reset", "reset,times=2", options=["--sandbox", "off"]
    )
    assert ran.outcomes == ["escalated", "escalated"]
    assert {file.name: file.read_text() for file in project.folder.glob("*.[tj]*") if file.is_file()} == files


def test_a_services_own_file_is_not_rewound_under_it(project):
    database = project.write("tickets.db", "")
    seen = []

    def desk(request):
        if request.method == "POST":
            database.write_text("t_0001")
            return {"id": "t_0001"}
        seen.append(database.read_text())
        return [{"id": id} for id in seen[-1].split()]

    agent = script("""
        try:
            http("POST", "/tickets", {"about": "A1"})
        except OSError:
            http("GET", "/tickets") or http("POST", "/tickets", {"about": "A1"})
        print("Filed the ticket.")
    """)
    with Backend(say, desk) as backend:
        assert project.use(backend).run(project.agent(agent), "lost-reply").outcomes == ["recovered"]
    assert seen == ["t_0001"] == [database.read_text()]
