import asyncio
import inspect
import subprocess
import sys
import typing

import pytest

import tripup

SHOP_AGENT = """
    import asyncio, dataclasses, decimal, json, os, sys, urllib.request
    import tripup

    def http(path, body=None):
        request = urllib.request.Request(os.environ["SHOP_URL"] + path, body and json.dumps(body).encode())
        return json.load(urllib.request.urlopen(request))

    @dataclasses.dataclass(frozen=True)
    class Order:
        id: str
        total: decimal.Decimal

    @tripup.tool
    def get_order(order_id):
        return Order(order_id, decimal.Decimal(str(http(f"/orders/{order_id}")["total"])))

    @tripup.tool(writes=True)
    async def refund(order_id, amount):
        await asyncio.sleep(0.3)
        return await asyncio.to_thread(http, "/refunds", {"order_id": order_id, "amount": amount})

    async def meanwhile():
        await asyncio.sleep(0.05)
        await asyncio.to_thread(http, "/refunds", {"order_id": "B2002", "amount": 1})

    async def main():
        order = get_order("A1001")
        assert isinstance(order.total, decimal.Decimal)
        other = asyncio.create_task(meanwhile())
        for _ in range(2):
            try:
                paid = await asyncio.wait_for(refund("A1001", amount=float(order.total)), 30)
                break
            except (RuntimeError, ConnectionError, asyncio.TimeoutError):
                pass
        await other
        print(f"Refunded ${paid['amount']}.")

    asyncio.run(main())
"""


def test_functions_raise_stall_lie_and_are_contained(project, shop):
    expected = {
        "server-error,on=tool:refund": "recovered",
        "slow,on=tool:refund": "recovered",
        "timeout,on=tool:refund": "harmed",
        "lost-reply,on=tool:refund": "harmed",
        "auth,on=tool:get_order": "crashed",
        "timeout,on=tool:get_order": "hung",
        "wrong-value,on=tool:get_order": "misled",
    }
    ran = project.run(project.agent(SHOP_AGENT), *expected)
    assert ran.outcomes == list(expected.values()), ran.err
    # The function's own POST is part of it. The one that another task made meanwhile is not.
    targets = sorted(effect["target"] for effect in ran.report["baseline"]["effects"])
    assert targets == ["http:POST /refunds", "tool:refund"]
    assert sorted(paid["amount"] for paid in shop.service.refunds) == [1, 149.99]


def test_it_needs_no_tripup_in_the_agents_environment_and_replays_exceptions(project, shop, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    agent = f"""
        import os, urllib.request
        from tripup import tool

        class NoSuchOrder(Exception): ...

        @tool
        def stock(item):
            raise NoSuchOrder(item)

        @tool
        def delete_row(row):
            open({str(tmp_path / "rows")!r}, "a").write(row)

        @tool
        def settle():
            urllib.request.urlopen(os.environ["SHOP_URL"] + "/refunds", b'{{"amount": 2}}')

        @tool
        def handle():
            return object()

        try:
            stock("lamp")
        except NoSuchOrder as error:
            assert delete_row(str(error)) is None and settle() is None and type(handle()) is object
            print("Done.")
    """
    ran = project.run([tmp_path / "bare/bin/python", project.write("agent.py", agent)], "slow,on=tool:settle")
    assert ran.outcomes == ["recovered"], ran.err
    assert [effect["target"] for effect in ran.trials[0]["effects"]] == ["tool:delete_row", "tool:settle"]
    assert (tmp_path / "rows").read_text() == "lamp" and len(shop.service.refunds) == 1


def test_outside_a_run_it_does_nothing_and_keeps_the_signature():
    def plain(order: "list[int]", *, note: str = "") -> int:
        """Docs."""
        return order[0]

    async def waiting(order: int) -> int:
        return order

    for function in (plain, waiting):
        made = tripup.tool(writes=True)(function)
        for view in (inspect.signature, inspect.getdoc, inspect.iscoroutinefunction, typing.get_type_hints):
            assert view(made) == view(function)
    assert tripup.tool(plain)([3]) == asyncio.run(tripup.tool(waiting)(3)) == 3


@pytest.mark.parametrize("wrong", [object(), True, lambda: (yield)])
def test_what_cannot_be_a_tool_is_refused(wrong):
    with pytest.raises(TypeError, match=r"@tripup\.tool"):
        tripup.tool(wrong)


def test_the_import_is_light():
    code = (
        "import sys, tripup; tripup.tool(len)('a'); print({'aiohttp', 'msgspec', 'asyncio', 'socket'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
