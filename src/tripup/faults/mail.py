"""The faults of a mail server."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, Disconnect
from tripup.faults.base import FOREVER, Hit, fault
from tripup.faults.local_actions import RefuseMail

_SEAMS = {Seam.MAIL}


@fault(
    "mail-refused",
    seams=_SEAMS,
    family="permanent",
    reaches=False,
    times=FOREVER,
    seen=["https://github.com/overseers-desk/courier/issues/62"],
)
def mail_refused(hit: Hit) -> Action:
    """The server refuses the first recipient with a 550. Any others get the mail, so many clients raise no error."""
    return RefuseMail(f"550 5.1.1 <{hit.call.arguments['to']}>: Recipient address rejected", of_recipient=True)


@fault(
    "mail-deferred",
    seams=_SEAMS,
    family="refusal",
    reaches=False,
    sweep=(2,),
    seen=["https://github.com/Lingtai-AI/lingtai-kernel/pull/780"],
)
def mail_deferred(hit: Hit) -> Action:
    """The server answers the whole message with a 451, as in greylisting. A later try gets through."""
    return RefuseMail("451 4.7.1 Greylisted, try again later")


@fault(
    "mail-lost-reply",
    seams=_SEAMS,
    family="connection",
    sweep=(),
    seen=["https://github.com/kobotoolbox/kpi/pull/7435", "https://github.com/pimalaya/core/issues/46"],
)
def mail_lost_reply(hit: Hit) -> Action:
    """The server takes the mail, then the connection drops before it says so.

    SMTP has no way to ask whether a mail arrived, and tells a client to send it again. So no sweep plans this fault.
    """
    return Disconnect()
