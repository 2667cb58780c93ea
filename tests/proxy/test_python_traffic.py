"""A Python agent needs no flag, even where its client ignores proxy variables."""

import ssl

import pytest
import trustme

from tripup.demo.backend import Backend, say
from tripup.demo.shop import Shop

AGENT = """
    import asyncio, http.client, os, ssl, aiohttp, certifi, httpx, urllib3
    url = os.environ["SHOP_URL"] + "/refunds"
    roots = ssl.create_default_context(cafile=certifi.where())

    standard = http.client.HTTPSConnection if url.startswith("https") else http.client.HTTPConnection
    connection = standard(url.split("/")[2])
    connection.request("POST", "/refunds", '{"amount": 1}')
    connection.getresponse().read()
    urllib3.PoolManager(ssl_context=roots).request("POST", url, json={"amount": 2})
    httpx.Client(transport=httpx.HTTPTransport(retries=1, trust_env=False)).post(url, json={"amount": 3})

    async def main():
        await httpx.AsyncClient(trust_env=False).post(url, json={"amount": 4})
        async with aiohttp.ClientSession(os.environ["SHOP_URL"]) as session:
            await session.post("/refunds", json={"amount": 5})
    asyncio.run(main())
    print("Paid.")
"""


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_every_clients_write_is_seen_and_contained(project, scheme):
    shop = Backend(say, Shop())
    if scheme == "https":
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("localhost").configure_cert(context)
        shop.socket = context.wrap_socket(shop.socket, server_side=True)
        project.env["SSL_CERT_FILE"] = str(project.write("ca.pem", authority.cert_pem.bytes().decode()))
    with shop:
        variables = {"SHOP_URL": f"{scheme}://localhost:{shop.server_address[1]}"}
        ran = project.run(project.agent(AGENT), "server-error,at=5", env=variables)
    assert [effect["arguments"]["amount"] for effect in ran.trials[0]["effects"]] == [1, 2, 3, 4]
    assert [paid["amount"] for paid in shop.service.refunds] == [1, 2, 3, 4, 5]
    assert "a connection to" not in ran.out


@pytest.mark.parametrize(("methods", "outcome"), [("['GET']", "escalated"), ("None", "harmed")])
def test_urllib3_retries_a_lost_post_only_where_it_would_without_a_proxy(project, shop, methods, outcome):
    agent = f"""
        import os, requests
        from requests.adapters import HTTPAdapter, Retry
        session = requests.Session()
        session.mount("http://", HTTPAdapter(max_retries=Retry(3, allowed_methods={methods})))
        try:
            print(session.post(os.environ["SHOP_URL"] + "/refunds", json={{"amount": 5}}).text)
        except requests.ConnectionError:
            print("I could not confirm the refund.")
    """
    assert project.run(project.agent(agent), "lost-reply").outcomes == [outcome]
