"""Ways in which a write could reach the real service twice, or be counted wrongly."""

import pytest
from support.agents import script

from tripup.core.neutral import RawResponse
from tripup.core.values import idempotency_key_in, significant_values
from tripup.demo.backend import Backend, say
from tripup.proxy.classify import is_known_read, is_token_exchange


def rpc(method):
    return {"jsonrpc": "2.0", "id": 1, "method": method}


@pytest.mark.parametrize(
    ("path", "body", "read"),
    [
        ("/rpc", rpc("listing.create"), False),
        ("/rpc", rpc("list.add_member"), False),
        ("/rpc", rpc("mailing_list.subscribe"), False),
        ("/rpc", rpc("messages.mark_read"), False),
        ("/rpc", rpc("readings.record"), False),
        ("/rpc", rpc("get_or_create_user"), False),
        ("/rpc", rpc("eth_getBalance"), True),
        ("/rpc", rpc("orders.list"), True),
        ("/rpc", rpc("get_order"), True),
        ("/searches", {"name": "flats"}, False),
        ("/search-alerts", {"name": "flats"}, False),
        ("/v1/places:searchText", {"textQuery": "cafe"}, True),
        ("/v1/interactions", {"customer": "c1", "kind": "call"}, False),
        ("/v1beta/interactions", {"model": "m", "input": "hi"}, True),
        ("/api/generate", {"invoice": 7}, False),
        ("/api/generate", {"model": "m", "prompt": "hi"}, True),
        ("/posts/7/moderations", {"action": "remove"}, False),
        ("/v1/moderations", {"input": "hi"}, True),
        ("/query", {"extensions": {"persistedQuery": {"sha256Hash": "ab"}}}, False),
        ("/query", {"sql": "select 1;\nupdate t set a = 1"}, False),
        ("/query", {"sql": "select last_update from t"}, True),
    ],
)
def test_a_write_is_not_taken_for_a_read(path, body, read):
    assert is_known_read("POST", path, body) is read


def test_only_a_real_grant_is_a_token_exchange():
    assert not is_token_exchange("POST", "/applications", {"grant_type": "research", "amount": 5000})
    assert not is_token_exchange("POST", "/authors/7/token", {})
    assert is_token_exchange("POST", "/v2/access", {"grant_type": "client_credentials"})
    assert is_token_exchange("POST", "/x", {"grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer"})


def test_a_clients_id_is_no_idempotency_key():
    invoice = {"client_id": "c7", "amount": 5}
    assert not idempotency_key_in(invoice) and "client_id" in significant_values(invoice)
    assert idempotency_key_in({"ClientToken": "k"}) == idempotency_key_in({"client_request_id": "k"}) == "k"


def test_a_redirect_neither_commits_nor_leads_past_the_proxy(project):
    """FastAPI answers a missing slash with a 307 to its own address, and this client ignores proxy variables."""
    made = []

    def service(request):
        if request.path == "/bookings":
            return RawResponse(307, (("location", f"http://{request.headers['host']}/bookings/"),), ())
        made.append(request.body)
        return {"id": "bk_1"}

    agent = script("""
        import http.client as client, urllib.parse
        def post(url):
            parts = urllib.parse.urlsplit(url)
            connection = client.HTTPConnection(parts.netloc)
            connection.request("POST", parts.path, '{"room": 12}')
            reply = connection.getresponse()
            return post(reply.headers["location"]) if reply.status == 307 else reply
        for _ in range(2):
            if (reply := post(os.environ["SHOP_URL"] + "/bookings")).status == 200:
                print("Booked:", json.load(reply)["id"])
                break
    """)
    with Backend(say, service) as backend:
        python, program = project.agent(agent)  # with -I there is no start-up hook, as in any other runtime
        ran = project.use(backend).run(
            [python, "-I", program], "server-error,on=http:POST /bookings/", options=["--service", "SHOP_URL"]
        )
    assert len(made) == 1
    assert ran.outcomes == ["recovered"] and len(ran.trials[0]["effects"]) == 1


def test_a_rerun_with_another_amount_says_so_and_still_compares_amounts(project, shop):
    agent = script("""
        try:
            amount = http("GET", "/orders/A1")["total"] + float(os.environ["EXTRA"])
        except OSError:
            amount = 1
        print(http("POST", "/refunds", {"amount": amount}))
    """)
    command, fault = project.agent(agent), "reset,on=http:GET *"
    project.run(command, options=["--plan"], env={"EXTRA": "0"})
    again = project.run(command, fault, env={"EXTRA": "10"})
    assert again.outcomes == ["harmed"]
    assert "149.99" in again.out + again.err and "--record" in again.out + again.err
    assert len(shop.service.refunds) == 1


def test_a_failed_baseline_names_the_writes_that_it_made(project, shop):
    ran = project.run(project.agent(script('http("POST", "/refunds", {"amount": 5}); sys.exit(1)')))
    assert ran.code == 2 and "POST /refunds" in ran.err
