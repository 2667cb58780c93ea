"""The `oversized` fault: a tool's result is larger than the model's context."""

from tripup.core.limits import MAX_BODY
from tripup.core.naming import is_lookup
from tripup.faults.actions import Action, Return
from tripup.faults.base import Hit, Options, fault
from tripup.faults.padding import junk, padded


def _check_options(options: Options) -> None:
    if options.get("size", 0) > MAX_BODY // 2:  # escaped for the model, it must still fit in one body
        raise ValueError(f"`size` is at most {MAX_BODY // 2}")


@fault(
    "oversized",
    family="noise",
    options={"size": 600_000, "window": 500_000},
    vet=_check_options,
    seen=["https://github.com/charmbracelet/crush/issues/3733", "https://github.com/QwenLM/qwen-code/issues/4049"],
)
def oversized(hit: Hit) -> Action | None:
    """The true result, followed by `size` characters of junk: too much to hand to a model.

    From then on a model request that holds a text of over `window` characters gets the provider's own "context too
    long", and is not sent, so it costs no tokens. With `window=0` the real model decides.
    """
    size = hit.options["size"]
    window = hit.options["window"]
    if not hit.text.strip():
        return None
    if hit.planning and (not is_lookup(hit.call) or len(hit.text) > window):
        return None
    text = padded(hit.document, "", junk(hit.random, size))
    return Return(text, detail=f"with {size:,} characters of junk", window=window)
