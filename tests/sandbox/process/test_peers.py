"""Which Unix sockets count as leading outside the agent. Here the agent is the test's own process."""

import os
import socket
import sys
from pathlib import Path

import pytest

from tripup.sandbox.process.interfaces import Launch
from tripup.sandbox.process.peers import Peers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def leads_outside():
    peers = Peers(os.getpid(), Launch([], Path(), {}, ()))
    return lambda connection: peers.leads_outside(os.getpid(), connection.fileno())


@pytest.mark.parametrize("has_sent_all", [False, True])
def test_a_connection_may_lead_anywhere_until_it_is_accepted(leads_outside, has_sent_all):
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as client:
        listener.bind("")
        listener.listen()
        client.connect(listener.getsockname())
        if has_sent_all:
            client.shutdown(socket.SHUT_WR)
        assert leads_outside(client)
        with listener.accept()[0]:
            assert not leads_outside(client)


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_socket_whose_peer_has_closed_leads_nowhere(leads_outside, kind):
    ours, theirs = socket.socketpair(type=kind)
    theirs.close()
    with ours:
        assert not leads_outside(ours)
