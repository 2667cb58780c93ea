"""A Node agent needs no flag: its HTTP reaches the proxy by whatever client, and the rest is reported."""

import shutil
import socket
import ssl

import pytest
import trustme

from tripup.demo.backend import Backend, say
from tripup.demo.shop import Shop

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

AGENT = """
import http from "node:http";
import https from "node:https";
import net from "node:net";
const headers = {"content-type": "application/json"};
const byFetch = (url, body) => fetch(url, {method: "POST", headers, body: JSON.stringify(body)}).then((reply) => reply.json());
const byOwnAgent = (url, body) => new Promise((resolve, reject) => {
  const client = url.startsWith("https") ? https : http;
  const options = {method: "POST", headers, agent: new client.Agent({keepAlive: true})};
  client.request(url, options, (reply) => reply.resume().on("end", resolve)).on("error", reject).end(JSON.stringify(body));
});
const reply = await byFetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {model: "m", messages: [{role: "user", content: "Hi"}]});
const refund = () => CLIENT(`${process.env.SHOP_URL}/refunds`, {amount: 5});
await refund().catch(refund);
if (process.env.DATABASE) net.connect(process.env.DATABASE, "127.0.0.1").end("INSERT").on("finish", process.exit);
console.log(reply.choices[0].message.content);
"""


def backend():
    return Backend(lambda request: say("The refund is made."), Shop())


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("client", ["byFetch", "byOwnAgent"])
def test_writes_are_faulted_and_contained(project, client, scheme):
    project.write("agent.mjs", AGENT.replace("CLIENT", client))
    shop = backend()
    if scheme == "https":
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("localhost").configure_cert(context)
        shop.socket = context.wrap_socket(shop.socket, server_side=True)
        project.env["NODE_EXTRA_CA_CERTS"] = str(project.write("ca.pem", authority.cert_pem.bytes().decode()))
    with backend() as model, shop:
        variables = {"SHOP_URL": f"{scheme}://localhost:{shop.server_address[1]}"}
        ran = project.use(model).run(["node", "agent.mjs"], "lost-reply,on=http:*", "reset,on=http:*", env=variables)
    assert ran.outcomes == ["harmed", "recovered"]
    assert len(shop.service.refunds) == 1
    assert "was not intercepted" not in ran.out


def test_another_protocol_is_left_alone_and_reported(project):
    project.write("agent.mjs", AGENT.replace("CLIENT", "byFetch"))
    with backend() as shop, socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        ran = project.use(shop).run(
            ["node", "agent.mjs"], "reset,on=http:*", options=["--yes"], env={"DATABASE": str(port)}
        )
        database.settimeout(10)
        with database.accept()[0] as connection:
            assert connection.recv(64) == b"INSERT"
    assert any(f":{port} " in limit for limit in ran.report["scenarios"][0]["limits"])
