"""What an agent sends just before it exits still arrives, however late the proxy gets to it.

Each test plays the agent on the proxy's own thread, so the proxy cannot run between the sending and the run's end.
"""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

from faults.desk import Desk

from tripup.faults.plan.schedule import Schedule
from tripup.proxy.certificates import Authority
from tripup.proxy.classify import Policy
from tripup.proxy.gateway import Gateway, Network
from tripup.proxy.ledger import Ledger
from tripup.proxy.resolvers import PassThrough
from tripup.proxy.routes import Routes
from tripup.proxy.session import Session
from tripup.proxy.upstream import Upstream
from tripup.sandbox.process.clock import AgentClock
from tripup.store.recording.secrets import Secrets


@asynccontextmanager
async def running(routes, authority=None):
    clock = AgentClock(fast=False)
    session = Session(PassThrough(), clock, Schedule(), Ledger(), Policy())
    session.pid = 1 << 30  # no process, so no port is the agent's own
    async with Upstream({}) as upstream:
        with clock.running():
            async with Gateway(session, Network(routes, upstream, Secrets(), authority)) as gateway:
                yield gateway


def test_a_write_whose_reply_is_not_awaited_is_made_and_entered():
    body = json.dumps({"to": ["ada"]})
    head = f"POST /reminders HTTP/1.1\r\nHost: desk\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"

    async def play():
        async with running(Routes({"DESK_URL": desk.url}, ["DESK_URL"])) as gateway:
            with socket.create_connection(("127.0.0.1", gateway.ports[0])) as agent:
                agent.sendall(f"{head}\r\n\r\n{body}".encode())
        return gateway.session

    with Desk() as desk:
        session = asyncio.run(play())
    assert desk.reminded == [["ada"]]
    assert [(call.target, call.committed) for call in session.calls] == [("http:POST /reminders", True)]


def test_bytes_of_another_protocol_are_passed_on(tmp_path):
    routes = Routes({}, [])

    async def play(port):
        async with running(routes, Authority(tmp_path, {})) as gateway:
            with socket.create_connection(("127.0.0.1", gateway.ports[0])) as agent:
                connect = f"CONNECT 127.0.0.1:{port} HTTP/1.1\r\nProxy-Authorization: {routes._credentials}\r\n\r\n"
                agent.sendall(connect.encode())
                assert b" 200 " in await asyncio.to_thread(agent.recv, 1024)
                agent.sendall(b"INSERT")

    with socket.create_server(("127.0.0.1", 0)) as database:
        asyncio.run(play(database.getsockname()[1]))
        database.settimeout(1)
        with database.accept()[0] as connection:
            assert connection.recv(64) == b"INSERT"
