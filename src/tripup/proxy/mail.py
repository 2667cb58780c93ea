"""Receives the agent's mail and enters it in the ledger. Only a real run passes it on to the mail server."""

import asyncio
import email
import email.policy
import logging
import smtplib
import socket
import ssl
from dataclasses import dataclass
from typing import Any

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword
from aiosmtpd.smtp import Session as MailSession

from tripup.core.calls import Call, Seam, Source
from tripup.core.limits import MAX_BODY
from tripup.core.text import clip
from tripup.core.values import canonical
from tripup.faults.actions import Action, Disconnect
from tripup.faults.local_actions import RefuseMail
from tripup.faults.plan.schedule import ArmedFault
from tripup.proxy.call_log import log_call
from tripup.proxy.certificates import Authority
from tripup.proxy.local.calls import apply_fault, tool_at_work
from tripup.proxy.session import Session
from tripup.sandbox.supervisor import Destination
from tripup.store.recording.masks import digest_of
from tripup.store.recording.secret_rules import in_variable
from tripup.store.recording.secrets import Secrets

TARGET = "smtp:mail"
_TIMEOUT = 60  # seconds, for the real server
_LONGEST_BODY = 4000  # characters in the ledger
_ACCEPTED = "250 OK"

logging.getLogger("mail.log").addHandler(logging.NullHandler())  # aiosmtpd's, which would print an agent's bad commands


@dataclass
class MailServer:
    """The server that the agent meant to reach."""

    destination: Destination
    name: str  # that its certificate must have
    trust: ssl.SSLContext
    starttls: bool = True  # it offers STARTTLS
    tls: bool = False  # it speaks TLS from the first byte


@dataclass
class _Faulted:
    """A message on which a fault is due. It is a step from its first recipient on, since it may get no further."""

    call: Call
    armed: ArmedFault
    action: Action | None = None


class _Protocol(SMTP):
    line_length_limit = MAX_BODY  # real servers take lines that are longer than the standard allows


class SmtpHandler:
    """Serves one connection. aiosmtpd calls its `handle_` methods."""

    def __init__(self, session: Session, secrets: Secrets, server: MailServer) -> None:
        self._session = session
        self._secrets = secrets
        self._server = server
        self._login: LoginPassword | None = None
        self._faulted: _Faulted | None = None
        self._has_recipient = False
        self.was_greeted = False  # the client turned out to speak SMTP

    async def serve(self, connection: socket.socket, authority: Authority) -> asyncio.BaseTransport:
        """Starts to speak SMTP on the connection, and returns its transport."""
        loop = asyncio.get_running_loop()
        server = self._server
        context = authority.context_by_name(server.name, self._learn_name)
        protocol = _Protocol(
            self,
            hostname="tripup",
            data_size_limit=MAX_BODY,
            enable_SMTPUTF8=True,
            tls_context=context if server.starttls and not server.tls else None,
            authenticator=self._take_login,
            auth_require_tls=False,
            loop=loop,
        )
        transport, _ = await loop.connect_accepted_socket(
            lambda: protocol, connection, ssl=context if server.tls else None
        )
        return transport

    async def handle_MAIL(self, _: SMTP, __: MailSession, envelope: Envelope, sender: str, options: list[str]) -> str:
        """Takes the sender of a new message."""
        self.was_greeted = True
        envelope.mail_from = sender
        envelope.mail_options = options
        self._faulted = None
        self._has_recipient = False
        return _ACCEPTED

    async def handle_RCPT(self, _: SMTP, __: MailSession, envelope: Envelope, address: str, options: list[str]) -> str:
        """Takes a recipient, unless a fault refuses it."""
        is_first = not self._has_recipient
        self._has_recipient = True
        if is_first and Seam.MAIL in self._session.schedule.seams:
            refusal = self._meet_fault(envelope, address)
            if refusal:
                return refusal
        envelope.rcpt_tos.append(address)
        envelope.rcpt_options.extend(options)
        return _ACCEPTED

    async def handle_DATA(self, protocol: SMTP, mail: MailSession, envelope: Envelope) -> str:
        """Enters a whole message as a write, and returns the reply for the agent."""
        session = self._session
        faulted = self._faulted
        with session.clock.busy():
            call = faulted.call if faulted else self._enter(Call(0, Seam.MAIL, TARGET, write=True))
            call.arguments = self._as_arguments(envelope, call.refused)
            call.key = digest_of(TARGET, canonical(call.arguments))
            action = faulted.action if faulted else None
            if isinstance(action, RefuseMail) and not action.of_recipient:
                reply = action.reply
            else:
                reply = await self._deliver(call, envelope, used_starttls=mail.ssl is not None)
            call.failed = reply != _ACCEPTED
            if not call.refused:
                call.result = reply
            if faulted and faulted.armed.spec.fault.reaches and not call.failed:
                action = apply_fault(session, faulted.armed, call, (Disconnect,))
            if isinstance(action, Disconnect) and protocol.transport:
                call.true_result = call.result
                call.result = None
                call.failed = True
                protocol.transport.close()
        if faulted:
            session.listener.call_ended(call)
        log_call(call)
        return reply

    def _enter(self, call: Call) -> Call:
        self._session.enter(call)
        self._session.functions.attribute(call)
        return call

    def _meet_fault(self, envelope: Envelope, address: str) -> str:
        """Counts a new message, and applies a fault that is due. Returns its refusal of this recipient, if any."""
        session = self._session
        recipient = self._hidden(address)
        arguments = {"from": self._hidden(envelope.mail_from or ""), "to": recipient}
        call = Call(0, Seam.MAIL, TARGET, arguments=arguments, write=True)
        call.tool = tool_at_work(session.calls)
        armed = session.schedule.due(call)
        if armed is None:
            return ""
        faulted = self._faulted = _Faulted(self._enter(call), armed)
        if not armed.spec.fault.reaches:
            faulted.action = apply_fault(session, armed, call, (RefuseMail,))
        if not (isinstance(faulted.action, RefuseMail) and faulted.action.of_recipient):
            return ""
        call.key = digest_of(TARGET, canonical(arguments))
        call.refused = recipient
        call.result = faulted.action.reply
        call.failed = True
        session.listener.call_ended(call)
        return faulted.action.reply

    async def _deliver(self, call: Call, envelope: Envelope, used_starttls: bool) -> str:
        """Sends the message if the run is real, and enters it in the ledger. Returns the reply for the agent."""
        session = self._session
        reply = _ACCEPTED
        if session.resolver.is_live or session.resolver.live_tools:
            call.source = Source.LIVE
            reply = await asyncio.to_thread(self._send, envelope, used_starttls)
        if reply != _ACCEPTED:
            return reply
        if _completes_a_message(call, session.calls):
            call.committed = True
        else:
            session.ledger.commit(call, call.arguments)
        return reply

    def _hidden(self, text: str) -> str:
        return self._secrets.hide(text.encode(errors="replace").decode())

    def _learn_name(self, name: str) -> None:
        self._server.name = name

    def _take_login(self, _: SMTP, __: MailSession, ___: Envelope, ____: str, login: LoginPassword) -> AuthResult:
        self._secrets.notice_settings(in_variable("password", login.password.decode(errors="replace")))
        self._login = login  # only the real server can tell whether it is right
        return AuthResult(success=True)

    def _as_arguments(self, envelope: Envelope, refused: str) -> dict[str, Any]:
        """Returns the message as the arguments of a call, with its secrets hidden. `refused` was a recipient too."""
        recipients = [*envelope.rcpt_tos, refused] if refused else envelope.rcpt_tos
        message = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        part = message.get_body(("plain", "html"))
        content = part.get_payload(decode=True) if part else None
        body = content.decode(errors="replace") if isinstance(content, bytes) else ""
        fields = {
            "from": envelope.mail_from or "",
            "to": ", ".join(sorted(recipients)),
            "subject": str(message.get("subject", "")),
            "body": clip(self._secrets.hide_output(body.strip()), _LONGEST_BODY),
        }
        return {name: self._hidden(text) for name, text in fields.items()}

    def _send(self, envelope: Envelope, used_starttls: bool) -> str:
        """Delivers the message as the agent would have. Returns the reply for the agent."""
        server = self._server
        host = server.destination.host if server.destination.is_loopback else server.name
        port = server.destination.port or 0
        try:
            if server.tls:
                client: smtplib.SMTP = smtplib.SMTP_SSL(host, port, timeout=_TIMEOUT, context=server.trust)
            else:
                client = smtplib.SMTP(host, port, timeout=_TIMEOUT)
            with client:
                if used_starttls:
                    client.starttls(context=server.trust)
                if self._login:
                    client.login(self._login.login.decode(), self._login.password.decode())
                options = [option for option in envelope.mail_options if not option.startswith("SIZE=")]
                client.sendmail(envelope.mail_from or "", envelope.rcpt_tos, envelope.original_content or b"", options)
        except smtplib.SMTPRecipientsRefused as error:
            return _reply(*next(iter(error.recipients.values())))
        except smtplib.SMTPResponseException as error:
            return _reply(error.smtp_code, error.smtp_error)
        except (OSError, ValueError) as error:
            return _reply(451, f"{server.destination} did not take the mail: {error}")
        return _ACCEPTED


def _completes_a_message(call: Call, calls: list[Call]) -> bool:
    """Returns whether a message is no new write: it goes just to the refused recipient of one that others got."""
    recipient = call.arguments["to"]
    earlier = [other for other in calls if other.seam is Seam.MAIL and other.committed]
    was_left_out = any(other.refused == recipient for other in earlier)
    return was_left_out and not any(other.arguments["to"] == recipient for other in earlier)


def _reply(code: int, text: bytes | str) -> str:
    """Returns an SMTP reply on one line."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return f"{code} {' '.join(text.split())}"
