"""Finds the finished call that a restarted agent is making again.

An agent with no memory goes through the journal from its start. One with a checkpoint comes in part of the way through.
A wrong match would swallow a write, so wherever a request could be either an old one or a new one, it is not matched.
"""

from collections import Counter, defaultdict
from functools import cached_property

from tripup.rescue.journal_index import JournalIndex, PastCall
from tripup.rescue.request_matching import MatchableRequest, RequestMatcher, is_reading, varying_in


class Replay:
    def __init__(self, past: JournalIndex, likeness: RequestMatcher, saved: str) -> None:
        """`saved`: a file in which the agent may have kept its own progress, if there is one."""
        self.past, self.saved = past, saved
        self.requests = {call: likeness.of(past.lines(call)) for call in past.calls}
        self.kept = [call for call in past.calls if past.is_kept(call)]
        self.unused = dict.fromkeys(self.kept)  # in order
        self.used: list[PastCall] = []
        unfinished = [request for call, request in self.requests.items() if call not in self.unused]
        self._unfinished = {key for request in unfinished for key in (request.exact, request.loose)}
        self._exact: dict[str, list[PastCall]] = defaultdict(list)
        self._loose: dict[str, list[PastCall]] = defaultdict(list)
        for call in self.kept:
            self._exact[self.requests[call].exact].append(call)
            self._loose[self.requests[call].loose].append(call)
        self._next = dict(zip(self.kept, self.kept[1:], strict=False))
        self._in_scope = Counter(call.sent.scope for call in self.kept)
        self._first_write = next((call for call in self.kept if call.sent.write), None)

    def take(self, request: MatchableRequest) -> PastCall | None:
        if not self.unused:
            return None
        found = self._same(request) or self._alike(request)
        if found:
            del self.unused[found]
            self.used.append(found)
        return found

    @property
    def expected(self) -> PastCall | None:
        """What followed the call that was last made again."""
        return self._next.get(self.used[-1]) if self.used else None

    @property
    def starts_over(self) -> bool:
        return not self.saved or (self._first_write is not None and self._first_write not in self.unused)

    def is_unfinished(self, request: MatchableRequest) -> bool:
        """Whether an earlier start made this call, and got no answer that is kept."""
        is_distinct = request.loose not in self._loose
        return request.exact in self._unfinished or (is_distinct and request.loose in self._unfinished)

    def was_withheld(self, request: MatchableRequest) -> bool:
        withheld = (call for call in self.past.calls if call.answer and call.answer.withheld)
        return any(self.requests[call].loose == request.loose for call in withheld)

    def is_ambiguous(self, request: MatchableRequest) -> bool:
        return any(call in self.unused for call in self._exact.get(request.exact, ()))

    def _same(self, request: MatchableRequest) -> PastCall | None:
        same = self._exact.get(request.exact, [])
        if len(same) > 1 and not self.starts_over:
            same = [call for call in same if call is self.expected]
        return next((call for call in same if call in self.unused), None)

    def _alike(self, request: MatchableRequest) -> PastCall | None:
        """The same but for times and ids, provided that these are not what tells the job's calls apart."""
        alike = self._loose.get(request.loose, [])
        call = next((call for call in alike if call in self.unused), None)
        if call is None or request.exact in self._unfinished:
            return None
        if call.sent.write and request.lines[0] != self.requests[call].lines[0]:  # it writes to another place
            return None
        new = request.values_beyond(self.requests[call])
        if any(not is_reading(value) and value in self._data for value in new):
            return None
        by_the_clock = bool(new) and all(map(is_reading, new))
        if len(alike) > 1:
            return call if self.starts_over and by_the_clock else None
        stands_out = self._in_scope[call.sent.scope] > 1
        return call if self.starts_over or by_the_clock or stands_out or call is self.expected else None

    @cached_property
    def _data(self) -> set[str]:
        """Values that a service gave, which are therefore not drawn at random."""
        replies = (call.answer for call in self.kept if call.answer and not call.is_model)
        return {value for reply in replies for chunk in reply.chunks for value in varying_in(chunk)}
