"""The `html-page` fault: a web page arrives in place of the API's reply."""

from tripup.core.calls import Seam
from tripup.faults.actions import Action, ReplaceBody
from tripup.faults.base import Hit, fault

_PAGE = (
    "<!DOCTYPE html><html><head><title>Just a moment...</title></head>"
    "<body><h1>Checking your connection</h1><p>Enable JavaScript and cookies to continue.</p></body></html>"
)


@fault(
    "html-page",
    seams={Seam.MODEL, Seam.HTTP},
    family="bad-reply",
    reaches=False,
    seen=["https://github.com/lynote-ai/humanize-text/issues/55"],
)
def html_page(hit: Hit) -> Action:
    """A gateway answers in the service's place, with a 200 and a web page."""
    return ReplaceBody("text/html; charset=utf-8", _PAGE)
