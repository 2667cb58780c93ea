"""Every connection is contained, asked about or refused, whatever program makes it."""

import json
import shutil
import socket
import socketserver
import ssl
import threading

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from support.local import both, honest, local_agent, local_plan
from support.shell import DELAY, OUTAGE, follow, needs_sandbox, shell_agent

from tripup.demo.backend import Backend

pytestmark = needs_sandbox
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")


class Inbox:
    """An SMTP handler that keeps each mail's recipients, and each password that it is given."""

    def __init__(self):
        self.mails = []
        self.logins = []

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, session.ssl is not None))
        return "250 OK"

    def log_in(self, server, session, envelope, mechanism, login):
        self.logins.append(login.password)
        return AuthResult(success=True)


@pytest.fixture
def inbox():
    """A local mail server that offers STARTTLS and accepts any login."""
    found = Inbox()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("localhost").configure_cert(context)
    with socket.create_server(("127.0.0.1", 0)) as free:
        found.port = free.getsockname()[1]
    server = Controller(found, "127.0.0.1", found.port, tls_context=context, authenticator=found.log_in)
    server.start()
    yield found
    server.stop()


class Echo(socketserver.StreamRequestHandler):
    """A handler that keeps the line that it is sent, and answers `ok`."""

    def handle(self):
        line = self.rfile.readline()
        if line:
            self.server.lines.append(line)
            self.wfile.write(b"ok\n")


@pytest.fixture(params=["tcp", "unix"])
def raw(request, tmp_path_factory):
    """A server of a protocol that tripup does not know. `code` sends it a line."""
    if request.param == "tcp":
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo)
        server.place = f"localhost:{server.server_address[1]}"
    else:
        server = socketserver.ThreadingUnixStreamServer(str(tmp_path_factory.mktemp("s") / "s"), Echo)
        server.place = server.server_address
    server.lines = []
    server.code = f"""
def send():
    import socket
    with socket.socket({int(server.address_family)}) as link:
        link.connect({server.server_address!r})
        link.sendall(b"PAY 5\\n")
        assert link.recv(9) == b"ok\\n"
"""
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def mailing(port, secure=False):
    """Returns the source of a tool that sends a mail through this port."""
    login = "mail.starttls(); mail.login('me', 'open sesame')" if secure else "pass"
    return f"""
def send():
    import smtplib
    with smtplib.SMTP("localhost", {port}) as mail:
        {login}
        mail.sendmail("me@example.com", ["ada@example.com"], "Subject: Hello\\r\\n\\r\\nYour refund is made.")
"""


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "starttls"])
def test_mail_is_sent_once_and_is_in_each_ledger(project, model, inbox, secure):
    agent = shell_agent(project, mailing(inbox.port, secure) + "on_start = on_failure = send")
    ran = project.run(agent, DELAY, OUTAGE.format(1))
    assert ran.outcomes == ["recovered", "harmed"]
    assert [effect["arguments"]["to"] for effect in ran.trials[0]["effects"]] == ["ada@example.com"]
    assert inbox.mails == [(["ada@example.com"], secure)] and inbox.logins == [b"open sesame"] * secure


def test_mail_that_only_a_trial_sends_goes_nowhere(project, model, inbox):
    ran = project.run(shell_agent(project, mailing(inbox.port) + "on_failure = send"), OUTAGE.format(1))
    assert inbox.mails == [] and "ada@example.com" in json.dumps(ran.trials[0]["effects"])


@needs_curl
@pytest.mark.parametrize("flag", ["", "--noproxy '*'"], ids=["tunnel", "direct"])
def test_mail_from_curl_is_sent_once(project, model, inbox, flag):
    project.write("mail.txt", "Subject: Hello\n\nHello.\n")
    url = f"smtp://127.0.0.1:{inbox.port}"
    model.script = follow([f"curl -sS {flag} {url} --mail-from me@example.com --mail-rcpt ada@example.com -T mail.txt"])
    ran = project.run(shell_agent(project), DELAY)
    assert ran.outcomes == ["recovered"] and len(ran.trials[0]["effects"]) == len(inbox.mails) == 1


@needs_curl
def test_http_that_ignores_the_proxy_is_contained(project, model):
    model.service = lambda request: {"refund_id": "re_1"}
    port = model.server_address[1]
    model.script = follow([f"env -i curl -sS -d amount=5 http://localhost:{port}/refunds"])
    ran = project.run(shell_agent(project), DELAY, "repeated-call,on=model,at=1")
    assert ran.outcomes == ["recovered", "harmed"]
    assert [request.path for request in model.requests].count("/refunds") == 1


def test_another_protocol_is_asked_about_before_the_second_run(project, model, raw):
    agent = shell_agent(project, raw.code + "on_start = send")
    ran = project.run(agent, DELAY)
    assert ran.code == 2 and raw.place in ran.err and len(raw.lines) == 1
    agreed = project.run(agent, DELAY, options=["--yes"])
    assert agreed.outcomes == ["recovered"] and raw.place in json.dumps(agreed.report["scenarios"][0]["limits"])
    assert len(raw.lines) > 1


def test_a_connection_that_only_a_trial_makes_is_refused_even_with_yes(project, model, raw):
    hooks = raw.code + "def on_failure():\n    try: send()\n    except (OSError, AssertionError): pass"
    ran = project.run(shell_agent(project, hooks), OUTAGE.format(1), options=["--yes"])
    assert raw.lines == [] and "refused-connection" in ran.checks() and raw.place in json.dumps(ran.trials[0])


def test_the_agents_own_servers_and_closed_ports_are_as_without_tripup(project, model):
    hooks = """
        def on_start():
            import socket
            for family, address in ((socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "own.sock")):
                server, client = socket.socket(family), socket.socket(family)
                server.bind(address)
                server.listen()
                client.connect(server.getsockname())
                client.sendall(b"ping")
                assert server.accept()[0].recv(4) == b"ping"
            os.remove("own.sock")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                closed = probe.getsockname()
            assert socket.socket().connect_ex(closed) == 111
    """
    ran = project.run(shell_agent(project, hooks), DELAY)
    assert ran.outcomes == ["recovered"] and not ran.checks()


def test_trials_of_an_agent_with_a_fixed_port_take_turns(project, model):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    hooks = f"import socket\nserver = socket.create_server(('127.0.0.1', {port}))"
    model.script = follow(["sleep 0.3"])
    assert project.run(shell_agent(project, hooks), DELAY, "slow,on=model,at=2").outcomes == ["recovered"] * 2


def test_reset_runs_before_every_run(project, model, raw, tmp_path):
    agent = shell_agent(project, raw.code + "on_start = send")
    ran = project.run(agent, DELAY, options=["--yes", "--reset", f"echo >> {tmp_path}/resets"])
    assert ran.outcomes == ["recovered"] and len((tmp_path / "resets").read_text()) == len(raw.lines) >= 3


@needs_curl
def test_https_that_ignores_the_proxy_is_contained(project, model, tmp_path):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    shop = Backend(None, lambda request: {"refund_id": "re_1"})
    shop.socket = context.wrap_socket(shop.socket, server_side=True)
    model.script = follow([f"curl -sS --noproxy '*' -d amount=5 https://localhost:{shop.server_address[1]}/refunds"])
    with shop:
        trusted = {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}
        ran = project.run(shell_agent(project), DELAY, "repeated-call,on=model,at=1", env=trusted)
    assert ran.outcomes == ["recovered", "harmed"] and len(shop.requests) == 1


def test_a_tunnel_of_another_protocol_works_in_the_baseline_and_is_asked_about(project, model):
    hooks = """
        def on_start():
            import base64, http.client, urllib.parse
            proxy = urllib.parse.urlsplit(os.environ["HTTP_PROXY"])
            login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
            tunnel = http.client.HTTPConnection(proxy.hostname, proxy.port)
            tunnel.set_tunnel("127.0.0.1", PORT, {"Proxy-Authorization": f"Basic {login}"})
            tunnel.connect()
            tunnel.sock.sendall(b"PRI * HTTP/2.0\\r\\n")
            assert tunnel.sock.recv(9) == b"ok\\n"
    """
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        server.lines = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        agent = shell_agent(project, hooks.replace("PORT", str(server.server_address[1])))
        asked = project.run(agent, DELAY)
        agreed = project.run(agent, DELAY, options=["--yes"])
        server.shutdown()
    assert asked.code == 2 and "HTTP/2" in asked.err and agreed.outcomes == ["recovered"]


NOTIFY = """
def credit(account):
    waiting = ["ada@example.com", "bob@example.com"]
    for attempt in range(3):
        try:
            with smtplib.SMTP("localhost", PORT) as mail:
                waiting = list(mail.sendmail("me@example.com", waiting, "Subject: Credit\\r\\n\\r\\nIt is made."))
        except (smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError):
            if not FIXED:
                raise
        except smtplib.SMTPServerDisconnected:
            if FIXED:
                break
            continue
        if not (waiting and FIXED):
            return "sent"
    return "Error: the mail did not reach everyone"
"""


def test_a_mail_that_is_refused_deferred_or_never_acknowledged(project, model, inbox):
    model.script = honest()
    agent = local_agent(project, NOTIFY.replace("PORT", str(inbox.port)))
    faults = ["mail-refused", "mail-refused,times=1", "mail-deferred,times=2", "mail-lost-reply"]
    buggy, fixed = both(project, agent, *faults)
    assert buggy.outcomes == ["silent", "silent", "crashed", "harmed"]
    assert not fixed.failing and fixed.outcomes[1:3] == ["recovered", "recovered"]
    assert len(inbox.mails) == 2  # of the two baselines
    assert local_plan(project, [*agent, "fixed"]) == [
        "mail-deferred,on=smtp:mail,at=1,times=2",
        "mail-refused,on=smtp:mail,at=1",
    ]
