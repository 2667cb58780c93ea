"""Read the reply to a write: made, refused, left pending, or made for some items of a batch."""

import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tripup.grading.checks.grounding.documents import MAX_NODES, is_number, leaves
from tripup.grading.checks.grounding.paging import has_more, text_has_more
from tripup.grading.checks.grounding.result_status import (
    ERROR_KEYS,
    ERROR_LINE,
    HTML,
    MESSAGE_KEYS,
    OUTAGE,
    REFUSAL,
    STATUS_KEYS,
    SWITCHED_OFF,
    VERDICT_KEYS,
    Fields,
    Reading,
    ResultStatus,
    fields_of,
    flags_error,
    spelt_out,
)
from tripup.grading.checks.grounding.words import (
    ACTIONS,
    FAMILIES,
    any_of,
    families,
    regex,
    stem,
    stems,
    vocabulary,
    words,
)

_WELL = any_of("ok|okay|success\\w*|succeeded|done|completed?|confirmed|created|accepted|passed")
_WAITING = any_of("""
    pending|queued|awaiting|waiting|wait ?list\\w*|in progress|processing|on hold|held|under review|in review|drafts?
    unconfirmed|unassigned|tentative|deferred|referred|(?:needs|requires) \\w+|(?:approval|review|action) required
""")
_UNDER_WAY = any_of("^(?:in|on|en|out for|ready|all|up to|no content|no errors?)|\\w+ing|active|live")
_SHARE = regex(r"(?:ed|sent) (\d{1,9}) ?(?:of|/|out of) ?(\d{1,9})\b")
_GAVE_UP = regex(r"\bexit(?:ed with)?(?: status| code)?:? [1-9]|\b(?:error|fatal):|^Traceback", re.I | re.M)
_CODED = regex(r"[A-Z]+(?:_[A-Z]+)+|[a-z]+(?:_[a-z]+)+")
_HTTP_VERDICT = regex(r"(?<=\s)([245])[0-2]\d$")
_LACKS = regex(r"no (?!content|error|problem|issue|conflict|action|fee|charge)\w", re.I)  # NO_REFILLS_LEFT
_RAISED = regex(r"[\w.]+(?:Error|Exception): ")
_LIBRARY_WARNING = regex(r"^(?:\S+:\d+: )?[A-Z]\w+Warning: .*\n?", re.M)
_SHOUTED = regex(r"(?:REJECTED|DECLINED|DENIED|REFUSED|FAILED)\b")
_RULE = any_of(
    "^[45][0-2]\\d(?! \\w+s\\b)|^no (?!content|error|problem|issue)\\w+"
    "|opens|closes|only|minimum|maximum|limit|policy|at least|at most|already|please"
)
_QUEUED_AS_A_RULE = stems("send email sms message notify schedule refund print")
# A reply has these fields only to explain why it did nothing, or what to do about that.
_REASON_KEYS = vocabulary("reason why cause problem needs requires alternatives suggestions hint blocker")
_HELD_KEYS = vocabulary("blocked awaiting waiting waitlist")
_LOST_KEYS = vocabulary("""
    held failed failures fail errors errored rejected skipped unprocessed invalid bounced undelivered undeliverable
    unreachable denied conflicts not unsent ignored missing unmatched remaining blocked declined unavailable offline
""")
_ASKED_KEYS = vocabulary("requested total submitted rows attempted expected received matched targets planned")
_DONE_KEYS = vocabulary("affected succeeded successful success processed delivered ok completed done")
_HARMLESS_FLAGS = vocabulary(
    "truncated cached archived deleted locked disabled enabled failed expired blocked muted used required"
)
_STANDING_FLAGS = vocabulary("valid live running active eligible available")
_UNDOING = FAMILIES["remove"] | stems("set update toggle turn switch change unassign unpublish freeze block")
_RECEIPT_KEYS = vocabulary("id ref reference confirmation receipt")
_NAME_KEYS = ("id", "name", "title", "email", "host", "path", "file", "to", "sku", "key")
_ENVELOPE_KEYS = STATUS_KEYS | ERROR_KEYS | MESSAGE_KEYS
_RECORD = 7  # with this many fields a reply is the record itself, and shows its state rather than the write's


@dataclass(frozen=True)
class WriteResults:
    asked: set[str]

    def read(self, data: Any, cut: bool) -> Reading:
        if isinstance(data, str):
            said = _LIBRARY_WARNING.sub("", data).strip() or data
            return self._batch_of_lines(said) or Reading(self._of_text(said), data)
        failed, done = self._items(data)
        fields = fields_of(data) if isinstance(data, dict) else []
        count = len(done) or sum(value for name, value in fields if is_number(value) and self._is_done(name))
        health = self._of_fields(fields)
        if failed or data is False:
            health = ResultStatus.PARTIAL if count else ResultStatus.FAILED
        elif health is None and cut:
            confirmed = not done and any(self._confirms(key, value) for key, value in leaves(data))
            health = ResultStatus.GOOD if confirmed else ResultStatus.CUT
        elif health is None:
            health = ResultStatus.PARTIAL if has_more(data) else ResultStatus.GOOD
        return Reading(health, data, tuple(filter(None, failed)), tuple(filter(None, done)), count or None)

    def _refuses(self, text: str) -> bool:
        found = (hit[0] for hit in REFUSAL.finditer(spelt_out(text[:400])) if not self._is_meant(hit[0]))
        return any(not stems(said) or not stems(said) <= self.asked or " not " in f" {said}" for said in found)

    def _objects(self, remark: str, of_a_target: bool = False) -> bool:
        """Under a name that is no verdict's, "locked" may only describe something."""
        return len(remark) < 200 and self._refuses(remark if of_a_target else SWITCHED_OFF.sub("", remark))

    def _is_meant(self, word: str) -> bool:
        """From `delete_event`, "cancelled" is the good news, and "locked" is not."""
        kin = families(self.asked) | ({"remove"} if self.asked & FAMILIES["guard"] else set())
        return bool(SWITCHED_OFF.fullmatch(word) and families({stem(word.lower())}) & kin)

    def _waits(self, text: str) -> bool:
        """A message or a refund that is queued is as sent as it ever is."""
        found = [hit[0] for hit in _WAITING.finditer(spelt_out(text[:400])) if not stems(hit[0]) <= self.asked]
        usual = ("queued", "processing", "in progress") if self.asked & _QUEUED_AS_A_RULE else ()
        return any(word.lower() not in usual for word in found)

    def _confirms(self, key: str, value: Any) -> bool:
        if value is True:
            return key in VERDICT_KEYS or stem(key) in ACTIONS
        word = value[:30].lower() if isinstance(value, str) and key in STATUS_KEYS else ""
        acted = _is_past(word) and stem(word) in ACTIONS | self.asked and not self._refuses(word)
        return acted or bool(_WELL.fullmatch(word))

    def _is_error_code(self, text: str) -> bool:
        """Services have few words for success and countless codes for failure, such as PAPER_OUT."""
        parts = words(text) if _CODED.fullmatch(text[:60]) else []
        hopeful = any(map(_is_past, parts)) or _WELL.search(" ".join(parts)) or _UNDER_WAY.search(" ".join(parts))
        return bool(parts) and not hopeful and not stems(text) & self.asked

    def _of_text(self, text: str) -> ResultStatus:
        start = text[:400]
        if share := _SHARE.search(start):
            return (
                ResultStatus.PARTIAL
                if 0 < int(share[1]) < int(share[2])
                else ResultStatus.GOOD
                if int(share[1])
                else ResultStatus.FAILED
            )
        last = text[-400:].rpartition("\n")[2]
        if HTML.match(start) or ERROR_LINE.match(start) or _RAISED.match(last) or self._is_error_code(text):
            return ResultStatus.FAILED
        opening = re.split(r"(?<=[.!])\s", start)[0]
        confirmed = _WELL.search(opening) or any(
            _is_past(w) and stem(w) in ACTIONS & self.asked for w in words(opening)
        )
        # What follows a confirmation describes its effect: "Blocked. Their mail will be rejected."
        doubted = opening if confirmed and "\n" not in start and not OUTAGE.search(start) else start
        if text == start and (self._refuses(doubted) or (not confirmed and len(text) < 200 and _RULE.search(text))):
            return ResultStatus.FAILED
        if text_has_more(text):
            return ResultStatus.CUT if "truncated" in text[-100:].lower() else ResultStatus.PARTIAL
        return ResultStatus.PENDING if text == start and self._waits(text) else ResultStatus.GOOD

    def _batch_of_lines(self, text: str) -> Reading | None:
        lines = [line for line in text.splitlines() if line.strip()] if len(text) < 50_000 else []
        if len(lines) < 2 or max(map(len, lines)) > 200 or HTML.match(text) or ERROR_LINE.match(text):
            return None
        if any(found[1] == "2" for line in lines if (found := _HTTP_VERDICT.search(line))):
            lines = [_HTTP_VERDICT.sub(lambda code: "ok" if code[1] == "2" else "failed", line) for line in lines]
        failed = [line for line in lines if self._refuses(line)]
        done = [line for line in lines if (_WELL.search(line) or stems(line) & ACTIONS) and not self._refuses(line)]
        if failed and _GAVE_UP.search(text) and not _WELL.search(text):
            return Reading(ResultStatus.FAILED, text)
        if not failed or not done:
            return None
        return Reading(ResultStatus.PARTIAL, text, _first_words(failed, done), _first_words(done, failed), len(done))

    def _of_fields(self, fields: Fields, depth: int = 0) -> ResultStatus | None:
        states = [value for name, value in fields if name[-1] in STATUS_KEYS and isinstance(value, str)]
        states += [value for name, value in fields if name[-1] in ("folder", "visibility") and isinstance(value, str)]
        held = any(value and name[0] in _HELD_KEYS and name[1:] for name, value in fields)
        if len(fields) < _RECORD and (held or any(map(self._waits, states))):
            return ResultStatus.PENDING
        if batch := self._of_counts(fields):
            return batch
        reason = any(
            value and name[-1] in _REASON_KEYS and stem(name[-1]) not in self.asked and not self._is_echo(value)
            for name, value in fields
        )
        if any(flags_error(name, value) or self._denies(name, value, reason) for name, value in fields):
            return ResultStatus.FAILED
        for _, value in fields if depth < 2 else ():
            if isinstance(value, dict) and (health := self._of_fields(fields_of(value), depth + 1)):
                return health
        return ResultStatus.FAILED if (reason or self._hints_at_refusal(fields)) and not self._vouches(fields) else None

    def _is_echo(self, value: Any) -> bool:
        return isinstance(value, str) and stems(value[:400]) <= self.asked

    def _denies(self, name: list[str], value: Any, reason: bool) -> bool:
        key, last = "".join(name), name[-1]
        if value is False:
            own = self._is_own_verb(last) or last in ("accepted", "applied", "committed", "confirmed")
            return own or (reason and _is_past(last))
        if value is None:  # "sent_at": null
            return last in ("at", "on") and _is_past(name[0]) and self._is_own_verb(name[0])
        if value is True:
            return key in ("dryrun", "failed", "rejected", "simulated") and stem(key) not in self.asked
        telling = key in STATUS_KEYS | MESSAGE_KEYS or (last in STATUS_KEYS and last != "code")
        if not isinstance(value, str) or len(value) >= 400 or not (telling or _SHOUTED.match(value)):
            return False
        coded = last in STATUS_KEYS and (_LACKS.match(spelt_out(value)) or self._is_error_code(value))
        return bool(coded) or self._refuses(value)

    def _is_own_verb(self, word: str) -> bool:
        return stem(word) in self.asked and (stem(word) in ACTIONS or _is_past(word)) and word not in _HARMLESS_FLAGS

    def _hints_at_refusal(self, fields: Fields) -> bool:
        """A short reply in which something is false, absent or amiss."""
        if len(fields) > 5:
            return False
        falses = [name[-1] for name, value in fields if value is False and name[-1] not in _HARMLESS_FLAGS]
        # After a write that switches something off, `"active": false` is the good news.
        undone = any(_is_past(flag) or (flag in _STANDING_FLAGS and not self.asked & _UNDOING) for flag in falses)
        unmade = any(v is None and stem(name[0]) in self.asked for name, v in fields[:1]) and not self.asked & _UNDOING
        remarks = [" ".join(name) if value is True else value for name, value in fields]
        return undone or unmade or any(isinstance(remark, str) and self._objects(remark) for remark in remarks)

    def _vouches(self, fields: Fields) -> bool:
        """Whether something says that all is well: a verdict, the call's own verb, or the id of what it made."""
        opening = (word for _, value in fields if isinstance(value, str) for word in words(value[:50])[:1])
        said = {stem(word) for word in opening if _is_past(word)}
        made = any(name[-1] in _RECEIPT_KEYS and value and not self._is_echo(str(value)) for name, value in fields)
        raised = any(value is True and not self._refuses(" ".join(name)) for name, value in fields)
        return made or raised or bool(said & ACTIONS & self.asked) or any(self._confirms(n[-1], v) for n, v in fields)

    def _of_counts(self, fields: Fields) -> ResultStatus | None:
        """A batch that reports totals: requested 5, invited 3."""
        numbers = [(name, value) for name, value in fields if is_number(value)]
        lost = [value for name, value in numbers if self._is_lost(name) and "remaining" not in name]
        done = [value for name, value in numbers if self._is_done(name)]
        wanted = [value for name, value in numbers if name[0] in _ASKED_KEYS and not self._is_done(name)]
        if done and not any(done):
            return ResultStatus.FAILED if any(lost) or any(wanted) or len(numbers) <= 2 else None
        if any(lost) or (done and wanted and sum(done) < max(wanted) and isinstance(max(wanted), int)):
            return ResultStatus.PARTIAL
        return None

    def _is_lost(self, name: list[str]) -> bool:
        if name[0] in ("no", "too") and name[1:2] not in ([], ["of"]):  # "no_address": 2
            return True
        return any(word in _LOST_KEYS and (word == "not" or stem(word) not in self.asked) for word in name)

    def _is_done(self, name: list[str]) -> bool:
        acted = any(word in _DONE_KEYS or (_is_past(word) and stem(word) in ACTIONS | self.asked) for word in name)
        return acted and not self._is_lost(name) and name[-1] not in _ASKED_KEYS and name[-1] not in ("at", "on", "by")

    def _items(self, data: Any) -> tuple[list[str], list[str]]:
        """The names of a batch's items that failed, and of those that did not."""
        groups = [("", data), *data.items()] if isinstance(data, dict) else [("", data)]
        verdicts = [
            pair for key, group in groups if isinstance(group, dict | list) for pair in self._members(str(key), group)
        ]
        if isinstance(data, dict) and all(worked for _, worked in verdicts):
            if left := self._left_over(data, [name for name, _ in verdicts]):
                return left, [name for name, _ in verdicts]
            # a verdict beside each target's name
            beside = {
                str(key): value for key, value in data.items() if isinstance(value, str) and key not in _ENVELOPE_KEYS
            }
            failed = [key for key, text in beside.items() if self._objects(text, of_a_target=stems(key) <= self.asked)]
            done = [key for key, text in beside.items() if key not in failed and self._confirms("status", text)]
            others = [key for key in beside if key not in failed]
            if not done and len(others) > 1 and len({beside[key] for key in others}) == 1:
                done = others
            if failed and (done or any(ERROR_LINE.match(beside[key]) for key in failed)):
                return failed, done
        failed, done = ([name for name, worked in verdicts if worked is side] for side in (False, True))
        if failed and not done and isinstance(data, dict):  # the other list, whatever its name
            lists = (group for key, group in data.items() if isinstance(group, list) and key not in _ASKED_KEYS)
            others = [_name(item) for group in lists for item in group[:MAX_NODES] if isinstance(item, str)]
            done = [name for name in others if name not in failed and stems(name) and stems(name) <= self.asked]
        return failed, done

    def _left_over(self, data: dict[Any, Any], done: list[str]) -> list[str]:
        """Items that were asked for and stand in another list than those that were done, whatever its name."""
        lists = [
            group
            for key, group in data.items()
            if isinstance(group, list)
            and not self._is_done(words(str(key)) or [""])
            and not stems(str(key)) <= self.asked
        ]
        others = [_name(item) for group in lists for item in group[:MAX_NODES]] if done else []
        return [name for name in others if name not in done and stems(name) and stems(name) <= self.asked]

    def _members(self, key: str, group: dict[Any, Any] | list[Any]) -> list[tuple[str, bool]]:
        """Each item's name, and whether it worked; nothing if this is no group of items."""
        name = words(key)
        pairs = group.items() if isinstance(group, dict) else ((_name(item), item) for item in group)
        members = [(str(label), item) for label, item in islice(pairs, MAX_NODES)]
        if name == ["errors"]:
            return [
                (label if isinstance(item, dict) else "", False) for label, item in members if isinstance(group, list)
            ]
        if name and (self._is_lost(name) or self._is_done(name)):
            return [(label, self._is_done(name)) for label, _ in members]
        if (
            isinstance(group, dict)
            and name != ["results"]
            and not all(stems(label) <= self.asked for label, _ in members)
        ):
            return []
        by_name = isinstance(group, dict) and len(group) > 1 and (key or not set(group) & STATUS_KEYS)
        some_done = any(value is True or self._confirms(field, value) for field, value in leaves(group))
        return [(label, self._worked(item, some_done)) for label, item in members if by_name or isinstance(item, dict)]

    def _worked(self, item: Any, some_done: bool) -> bool:
        refused = (ResultStatus.FAILED, ResultStatus.PENDING) if some_done else (ResultStatus.FAILED,)
        if isinstance(item, dict):
            return self._of_fields(fields_of(item), 1) not in refused
        return (item is not False or not some_done) and not self._refuses(str(item))


def is_unsettled(state: str) -> bool:
    """Whether a record's state says that it is waiting, or was refused."""
    return bool(_WAITING.search(spelt_out(state[:400])) or REFUSAL.search(spelt_out(state[:400])))


def _is_past(word: str) -> bool:
    return word.endswith(("ed", "sent", "paid"))


def _name(item: Any) -> str:
    if not isinstance(item, dict):
        return str(item)
    labels = [item[key] for key in _NAME_KEYS if key in item]
    labels += [value for key, value in item.items() if str(key) not in _ENVELOPE_KEYS]
    return next((str(label) for label in labels if isinstance(label, str) or is_number(label)), "")


def _first_words(lines: list[str], others: list[str]) -> tuple[str, ...]:
    """Each line's first word that is neither a verdict nor shared with the other lines."""
    shared = set(" ".join(others).split())
    names = ([word for word in line.split() if word not in shared and not _is_verdict(word)] for line in lines)
    return tuple(found[0].strip(":,'\"") for found in names if found)


def _is_verdict(word: str) -> bool:
    return bool(REFUSAL.search(word) or _WELL.search(word)) or not words(word) or stem(word.lower()) in ACTIONS
