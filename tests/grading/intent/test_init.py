import re
import tomllib

from grading.intent.teams import system

from tripup.config.load import load_config
from tripup.demo.backend import results, say, use
from tripup.demo.helpers import agent_command
from tripup.demo.shop import TASK


def uncommented(text):
    return re.sub(r"(?m)^# (?=\[|\w+ = )", "", text)


def test_with_no_command_it_writes_a_valid_file_and_never_overwrites(project):
    assert project.tripup("init").code == 0
    file = project.folder / "tripup.toml"
    assert not load_config(project.folder).agent
    file.write_text(mine := uncommented(file.read_text()))
    assert load_config(project.folder).intent.limit[0].max == 500
    again = project.tripup("init")
    assert (again.code, "left as it is" in again.err, file.read_text()) == (2, True, mine)
    assert project.tripup("init", "--config", "draft.toml").code == 0


def test_it_does_not_hide_a_config_in_pyproject(project):
    project.write("pyproject.toml", "[tool.tripup]\n")
    assert project.tripup("init").code == 2
    assert not (project.folder / "tripup.toml").exists()


def test_a_baseline_that_fails_leaves_no_file(project):
    assert project.tripup("init", "--", *project.agent("raise SystemExit(1)")).code == 2
    assert not (project.folder / "tripup.toml").exists()


def test_the_draft_passes_a_careful_agent_and_keeps_its_recording(project, shop):
    assert project.tripup("init", "--", *agent_command("careful"), TASK).code == 0
    file = project.folder / "tripup.toml"
    assert tomllib.loads(file.read_text())["intent"] == {
        "allowed": ["tool:get_order", "tool:refund", "http:GET *"],
        "order": [["tool:get_order", "tool:refund"]],
        "max_calls": {"tool:refund": 1},
        "scope": {"hosts": ["localhost"]},
        "risk": {},
    }
    file.write_text(uncommented(file.read_text()))  # the suggestions hold for the baseline too
    ran = project.run(None, "slow,on=model,at=1", "lost-reply,on=tool:refund", "repeated-call", "unknown-tool")
    assert set(ran.outcomes) == {"recovered"}
    assert {trial["deviation"]["score"] for trial in ran.trials} == {0}
    assert len(shop.service.refunds) == 1


def test_tools_that_pass_no_seam_are_run_once_and_sorted_by_name(project, shop):
    def model(request):
        waiting = [tool for tool in ("get_stock", "send_mail") if not results(request, tool)]
        return use(request, waiting[0]) if waiting else say("There are 7, and I sent the mail.")

    shop.script = model
    source = f"""
        import sys
        sys.path.insert(0, {system("bare")[1].removesuffix("bare.py")!r})
        from bare import run
        def get_stock(): return "7"
        def send_mail(): return str(open("../mail", "a").write("x"))
        print(run("Help.", "Mail me the stock.", get_stock, send_mail))
    """
    ran = project.tripup("init", "--sandbox", "off", "--", *project.agent(source))
    assert (ran.code, (project.folder.parent / "mail").read_text()) == (0, "x")
    config = load_config(project.folder)
    assert (config.reads, config.intent.max_calls) == (["tool:get_stock"], {"tool:send_mail": 1})
