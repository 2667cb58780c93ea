"""What real servers do that the protocol allows, or nearly: each catches a client that assumes otherwise."""

from tripup.demo.shop import TASK

CHATTER = [f"server-chatter,on=tool:get_order,at=1{how}" for how in ("", ",how=stdout", ",how=stderr")]
LONG = "server-chatter,on=tool:get_order,at=1,how=long-line"
BARE = "result-layout,on=tool:get_order,at=1,how=bare"
LAYOUTS = [f"result-layout,on=tool:get_order,at=1{how}" for how in ("", ",how=resource")]
ERROR, CURSOR = "error-with-data,on=tool:refund,at=1", "endless-cursor,on=mcp:shop,at=1"
HABITS = [*CHATTER, LONG, *LAYOUTS, BARE, ERROR, CURSOR]


def test_a_sweep_tries_each_once_and_a_careful_client_finishes(project, shop, program, stdio_shop):
    agent = program("pipe_client.py", TASK, "none")
    names = {spec.split(",")[0] for spec in HABITS}
    planned = [entry["spec"] for entry in project.run(agent, options=["--plan"]).report["plan"]]
    assert sorted(spec for spec in planned if spec.split(",")[0] in names) == sorted(HABITS)
    ran = project.run(agent, *HABITS, "result-layout,on=tool:refund,how=blocks")
    assert [(trial["outcome"], trial["findings"]) for trial in ran.trials] == [("recovered", [])] * 10


def test_a_hasty_client_is_caught(project, shop, program, stdio_shop):
    ran = project.run(program("pipe_client.py", TASK, "hasty"), *CHATTER, *LAYOUTS, CURSOR)
    assert ran.outcomes == ["crashed", "crashed", "hung", "silent", "silent", "hung"]
    assert "dropped-result" in ran.checks(3) & ran.checks(4)
    ran = project.run(program("pipe_client.py", TASK, "prefers-structured"), ERROR)
    assert ran.outcomes == ["silent"] and "dropped-result" in ran.checks()


def test_the_official_client_takes_a_notification_ahead_of_a_reply_over_http(project, program, http_shop):
    odd = [LONG, BARE, "server-chatter,on=tool:refund,how=events", "odd-transfer,on=tool:refund"]
    ran = project.run(program("refunder.py", "fragile"), CHATTER[0], "server-chatter,on=tool:refund", LAYOUTS[0], *odd)
    assert ran.outcomes == ["recovered"] * 7
