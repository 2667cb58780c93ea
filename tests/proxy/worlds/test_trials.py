"""Real agents in worlds, through the command line."""

from support.agents import script

SHOP = ("--world", "SHOP_URL=shop")
LOST = "lost-reply,on=http:POST /refunds"


def test_the_example_lends_twice_unless_it_sends_a_key(project, example):
    example("worlds")
    lost = "lost-reply,on=http:POST /loans"
    hasty = project.run(["python", "agent.py"], lost, "reset,on=http:POST /loans", options=["--html", "r.html"])
    assert hasty.outcomes == ["harmed", "recovered"]
    assert hasty.checks() >= {"duplicate-effect", "end-state"}
    assert [len(trial["end_state"]["changes"]) for trial in hasty.trials] == [2, 1]  # each had its own copy
    assert "no book is lent twice" in (project.folder / "r.html").read_text()
    assert project.run(["python", "agent.py", "--careful"], lost).outcomes == ["recovered"]


def test_a_read_after_a_write_is_no_guess_and_the_real_service_hears_nothing(project, shop):
    agent = project.agent(script("""
        import uuid
        def pay():
            http("POST", "/refunds", {"order_id": "A1001", "amount": 149.99})
        try:
            pay()
        except OSError:
            pass
        if not http("GET", "/refunds?order_id=A1001")["refunds"]:
            pay()
        http("PUT", "/records/run", {"value": {"id": str(uuid.uuid4()), "at": time.time()}})
        print("Refunded.")
    """))  # fmt: skip
    faults = LOST, "server-error,on=http:POST /refunds", "dropped-write,on=http:POST /refunds"
    ran = project.run(agent, *faults, options=SHOP)
    assert ran.outcomes == ["recovered"] * 3
    assert [len(trial["end_state"]["changes"]) for trial in ran.trials] == [2] * 3
    assert shop.requests == []
    assert [path.suffixes for path in project.folder.glob("tripup-recordings/*.jsonl")] == [[".world", ".jsonl"]]


def test_the_end_state_decides_and_not_the_way_there(project):
    project.write("stock.py", """
        from tripup import World
        world = World("CREATE TABLE stock (id PRIMARY KEY, n); INSERT INTO stock VALUES ('pens', 1)", delay=0.05)

        @world.route("POST /add")
        def add(db, n: int):
            db.execute("UPDATE stock SET n = n + ?", (n,))

        @world.route("POST /double")
        def double(db):
            db.execute("UPDATE stock SET n = n * 2")
    """)  # fmt: skip
    agent = project.agent(script("""
        def post(path, body):
            http("POST", path, body, base="https://stock.test")
        try:
            post("/add", {"n": 2})
            post("/double", {})
        except urllib.error.HTTPError as error:
            if error.code == 500:  # the same writes, in the wrong order
                post("/double", {}), post("/add", {"n": 2})
            else:  # other writes, to the same end
                post("/add", {"n": 1}), post("/add", {"n": 1}), post("/double", {})
        print("Done.")
    """))  # fmt: skip
    faults = "server-error,on=http:POST /add", "rate-limit,on=http:POST /add"
    ran = project.run(agent, *faults, options=["--world", "https://stock.test=stock.py"])
    assert ran.outcomes == ["harmed", "recovered"]
    assert ran.trials[0]["findings"][0]["got"] == "stock.stock pens went from n 1 to 4"


def test_the_official_mcp_client_uses_a_world(project):
    agent = project.agent("""
        import asyncio, os
        from mcp import Client

        async def main():
            for mode in ("auto", "legacy"):
                async with Client(os.environ["SHOP_URL"] + "/mcp", mode=mode) as client:
                    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
                    assert tools["refund"].input_schema["required"] == ["order_id", "amount"]
                    assert (await client.call_tool("get_order", {"order_id": "A0"})).is_error
                    for _ in range(2):
                        paid = await client.call_tool("refund", {"order_id": "A1001", "amount": 10})
                        if not paid.is_error:
                            break
            print("Refunded.")

        asyncio.run(main())
    """)
    ran = project.run(agent, "tool-error,on=tool:refund,at=1", options=SHOP)
    assert ran.outcomes == ["recovered"]
    assert [effect["target"] for effect in ran.trials[0]["effects"]] == ["tool:refund"] * 2
    assert [one["after"]["refund_id"] for one in ran.trials[0]["end_state"]["changes"]] == ["rf_0001", "rf_0002"]


def test_a_mistaken_world_is_refused(project):
    for world, complaint in (("SHOP_URL=shp", 'Did you mean "shop"'), ("https://a.test/v1=shop", "with no path")):
        ran = project.tripup("run", "--world", world, "--", "true")
        assert ran.code == 2 and complaint in ran.err
