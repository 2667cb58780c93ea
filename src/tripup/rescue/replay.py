"""Finds the finished call that a restarted agent is making again.

An agent with no memory goes through the journal from its start. One with a checkpoint comes in part of the way through.
A wrong match would swallow a write, so wherever a request could be either an old one or a new one, it is not matched.
"""

from collections import Counter, defaultdict
from functools import cached_property

from tripup.rescue.journal_index import JournaledCall, JournalIndex
from tripup.rescue.request_matching import MatchableRequest, RequestMatcher, is_clock_reading, varying_in


class Replay:
    """Matches the requests of one start of the agent to the journal's finished calls. Each is replayed at most once."""

    def __init__(self, index: JournalIndex, matcher: RequestMatcher, checkpoint: str) -> None:
        """`checkpoint` names a file in which the agent may have kept its own progress, if there is one."""
        self.index = index
        self.checkpoint = checkpoint
        self.requests = {call: matcher.of(index.lines(call)) for call in index.calls}
        self.kept = [call for call in index.calls if index.is_kept(call)]  # those whose replies can be replayed
        self.unused = dict.fromkeys(self.kept)  # an ordered set
        self.used: list[JournaledCall] = []
        unfinished = [request for call, request in self.requests.items() if call not in self.unused]
        self._unfinished = {key for request in unfinished for key in (request.exact, request.loose)}
        self._exact: dict[str, list[JournaledCall]] = defaultdict(list)
        self._loose: dict[str, list[JournaledCall]] = defaultdict(list)
        for call in self.kept:
            self._exact[self.requests[call].exact].append(call)
            self._loose[self.requests[call].loose].append(call)
        self._next = dict(zip(self.kept, self.kept[1:], strict=False))
        self._calls_per_scope = Counter(call.sent.scope for call in self.kept)
        self._first_write = next((call for call in self.kept if call.sent.write), None)

    def take(self, request: MatchableRequest) -> JournaledCall | None:
        """Returns the finished call that a request repeats, and marks it as used. Returns None if there is none."""
        if not self.unused:
            return None
        found = self._exact_match(request) or self._loose_match(request)
        if found:
            del self.unused[found]
            self.used.append(found)
        return found

    @property
    def expected(self) -> JournaledCall | None:
        """The call that followed, in the journal, the one that was last replayed."""
        return self._next.get(self.used[-1]) if self.used else None

    @property
    def starts_over(self) -> bool:
        """Whether the agent seems to be repeating the job from its beginning, and not from a checkpoint."""
        if not self.checkpoint:
            return True
        return self._first_write is not None and self._first_write not in self.unused

    def is_unfinished(self, request: MatchableRequest) -> bool:
        """Returns whether an earlier start made this call, and got no answer that is kept."""
        is_distinct = request.loose not in self._loose
        return request.exact in self._unfinished or (is_distinct and request.loose in self._unfinished)

    def was_withheld(self, request: MatchableRequest) -> bool:
        """Returns whether an earlier reply to this request was left out of the record, because it held a credential."""
        withheld = (call for call in self.index.calls if call.answer and call.answer.withheld)
        return any(self.requests[call].loose == request.loose for call in withheld)

    def is_ambiguous(self, request: MatchableRequest) -> bool:
        """Returns whether a request that `take` refused is identical to a finished call that is still unused."""
        return any(call in self.unused for call in self._exact.get(request.exact, ()))

    def _exact_match(self, request: MatchableRequest) -> JournaledCall | None:
        same = self._exact.get(request.exact, [])
        if len(same) > 1 and not self.starts_over:
            same = [call for call in same if call is self.expected]
        return next((call for call in same if call in self.unused), None)

    def _loose_match(self, request: MatchableRequest) -> JournaledCall | None:
        """Returns a call that is the same but for times and ids, unless those are what tells the job's calls apart."""
        alike = self._loose.get(request.loose, [])
        call = next((call for call in alike if call in self.unused), None)
        if call is None or request.exact in self._unfinished:
            return None
        if call.sent.write and request.lines[0] != self.requests[call].lines[0]:  # it writes to another place
            return None
        new_values = request.values_beyond(self.requests[call])
        if any(not is_clock_reading(value) and value in self._values_from_services for value in new_values):
            return None
        only_clock_differs = bool(new_values) and all(map(is_clock_reading, new_values))
        if len(alike) > 1:
            return call if self.starts_over and only_clock_differs else None
        # The other calls of its scope differ from it by more than times and ids.
        is_unique_in_scope = self._calls_per_scope[call.sent.scope] > 1
        if self.starts_over or only_clock_differs or is_unique_in_scope or call is self.expected:
            return call
        return None

    @cached_property
    def _values_from_services(self) -> set[str]:
        """The times and ids in services' replies. The agent did not draw these at random."""
        replies = (call.answer for call in self.kept if call.answer and not call.is_model)
        chunks = (chunk for reply in replies for chunk in reply.chunks)
        return {value for chunk in chunks for value in varying_in(chunk)}
