"""Finds where a fake is easier on an agent than the real service is."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

from msgspec import Struct

from tripup.core.targets import is_id, target_name
from tripup.core.text import clip, count
from tripup.faults.documents import nodes
from tripup.faults.paging import paging_parameters
from tripup.grading.checks.grounding.paging import has_more
from tripup.proxy.worlds.fidelity.samples import Sample, SampleReply, SampleRequest
from tripup.proxy.worlds.fidelity.subjects import Answers

FORMAT = 1
_SMALLER = 3  # times
_NOTICEABLE_BYTES = 300
_NOTICEABLE_SECONDS = 0.2
_MOST_FIELDS = 12  # that one gap names
Pair = tuple[SampleReply, SampleReply]  # the real one, and the fake's


class FidelityGap(Struct):
    """One way in which the fake differs on one target, with what each side gave."""

    kind: str
    target: str
    real: str
    fake: str


class Fidelity(Struct, kw_only=True):
    """The result of holding a fake against a recording."""

    format: int = FORMAT
    compared: int = 0  # calls
    gaps: list[FidelityGap] = []
    not_compared: list[str] = []


def is_portable(request: SampleRequest) -> bool:
    """Returns whether a request can be put to a fake. One with a real cursor cannot."""
    arguments = request.arguments if isinstance(request.arguments, dict) else {}
    return not arguments.get(paging_parameters(arguments).get("cursor"))


def compare(samples: Sequence[Sample], answers: Answers, limits_rate: bool) -> Fidelity:
    """Compares each real reply with the fake's answer to the same request."""
    found = Fidelity()
    pairs: dict[str, list[Pair]] = defaultdict(list)
    for (request, real), fake in zip(samples, answers, strict=True):
        why = _incomparable(real, fake, limits_rate)
        if why:
            found.not_compared.append(f"{target_name(request.scope)}: {why}")
        elif isinstance(fake, SampleReply):
            pairs[request.scope].append((real, fake))
    found.not_compared = list(dict.fromkeys(found.not_compared))
    for scope, both in pairs.items():
        found.compared += len(both)
        good = [(real, fake) for real, fake in both if real.ok]
        kinds = (*_errors(both), *_pages(good), *_fields(good), *_sizes(good), *_delay(good))
        found.gaps += [FidelityGap(kind, scope, real, fake) for kind, real, fake in kinds]
    return found


def _incomparable(real: SampleReply, fake: SampleReply | str, limits_rate: bool) -> str:
    """Says why two replies cannot be compared, if they cannot."""
    if isinstance(fake, str):
        return fake
    if real.status >= 500 or real.status in (401, 408):
        return f"the real service answered {real.status}, which a sweep injects for itself"
    if real.status == 429 and limits_rate:
        return "the real service answered 429, and the world has a rate limit too"
    if not real.ok and not fake.is_exact:
        return "the mock was not sent the request that the real service refused"
    if real.ok and not 200 <= fake.status < 300 and fake.status != real.status:
        return f"it answered {fake.status} where the real service did not: {clip(fake.text, 100)}"
    return ""


def _errors(pairs: list[Pair]) -> Iterator[tuple[str, str, str]]:
    for status, text in {real.status: real.text for real, fake in pairs if fake.ok and not real.ok}.items():
        yield "no-errors", f"{status}: {clip(text, 100)}", "success, for the same request"


def _is_paged(answer: SampleReply) -> bool:
    return answer.has_next_link or has_more(answer.data)


def _items(answer: SampleReply) -> int:
    return max((len(value) for _, value in nodes(answer.data) if isinstance(value, list)), default=0)


def _pages(pairs: list[Pair]) -> Iterator[tuple[str, str, str]]:
    paged = [(real, fake) for real, fake in pairs if _is_paged(real)]
    if paged and not any(_is_paged(fake) for _, fake in pairs):
        real, fake = paged[0]
        yield "no-pages", f"{count(_items(real), 'item')}, and more to come", f"all {_items(fake):,} at once"


def _names(data: Any, path: str = "") -> Iterator[str]:
    """Yields the path of each field. The members of a list are one, as are those of a table whose keys are ids."""
    if isinstance(data, list):
        for child in data:
            yield f"{path}[]"
            yield from _names(child, f"{path}[]")
    if not isinstance(data, dict):
        return
    for key, child in data.items():
        name = f"{path}[]" if is_id(key) and sum(map(str.isdigit, key)) > 3 else f"{path}.{key}".removeprefix(".")
        yield name
        yield from _names(child, name)


def _fields(pairs: list[Pair]) -> Iterator[tuple[str, str, str]]:
    real, fake = ({name for pair in pairs for name in _names(pair[side].data)} for side in (0, 1))
    # Only the outermost, and nothing from inside a list that the fake left empty: `_sizes` speaks of that.
    lacking = sorted(name for name in real - fake if not name.endswith("[]") and name.rpartition(".")[0] in {"", *fake})
    if lacking:
        more = f" and {len(lacking) - _MOST_FIELDS} more" if len(lacking) > _MOST_FIELDS else ""
        yield "missing-fields", ", ".join(lacking[:_MOST_FIELDS]) + more, "none of these"


def _sizes(pairs: list[Pair]) -> Iterator[tuple[str, str, str]]:
    real, fake = (max((len(pair[side].text.encode()) for pair in pairs), default=0) for side in (0, 1))
    if real >= _SMALLER * fake and real - fake >= _NOTICEABLE_BYTES:
        yield "smaller", f"up to {count(real, 'byte')}", f"up to {count(fake, 'byte')}"


def _delay(pairs: list[Pair]) -> Iterator[tuple[str, str, str]]:
    timed = [(real.seconds, fake.seconds) for real, fake in pairs if real.seconds and fake.seconds is not None]
    if not timed:
        return
    real, fake = map(median, zip(*timed, strict=True))
    if real >= _SMALLER * fake and real - fake >= _NOTICEABLE_SECONDS:
        yield "no-delay", f"{real:.2f} s at the median", f"{fake:.2f} s"
