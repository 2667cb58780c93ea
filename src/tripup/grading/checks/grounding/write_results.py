"""Reads the reply to a write: made, refused, left pending, or made for some items of a batch."""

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
    MAX_REMARK,
    MESSAGE_KEYS,
    OUTAGE,
    REFUSAL,
    STATUS_KEYS,
    SWITCHED_OFF,
    VERDICT_KEYS,
    Fields,
    ParsedResult,
    ResultStatus,
    as_words,
    fields_of,
    flags_error,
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

_SUCCESS = any_of("ok|okay|success\\w*|succeeded|done|completed?|confirmed|created|accepted|passed")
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
_REFUSED_IN_CAPITALS = regex(r"(?:REJECTED|DECLINED|DENIED|REFUSED|FAILED)\b")
_STATES_A_RULE = any_of(
    "^[45][0-2]\\d(?! \\w+s\\b)|^no (?!content|error|problem|issue)\\w+"
    "|opens|closes|only|minimum|maximum|limit|policy|at least|at most|already|please"
)
_QUEUED_AS_A_RULE = stems("send email sms message notify schedule refund print")
# A reply has these fields only to explain why it did nothing, or what to do about that.
_REASON_KEYS = vocabulary("reason why cause problem needs requires alternatives suggestions hint blocker")
_HELD_KEYS = vocabulary("blocked awaiting waiting waitlist")
_FAILED_KEYS = vocabulary("""
    held failed failures fail errors errored rejected skipped unprocessed invalid bounced undelivered undeliverable
    unreachable denied conflicts not unsent ignored missing unmatched remaining blocked declined unavailable offline
""")
_REQUESTED_KEYS = vocabulary("requested total submitted rows attempted expected received matched targets planned")
_DONE_KEYS = vocabulary("affected succeeded successful success processed delivered ok completed done")
_HARMLESS_FLAGS = vocabulary(
    "truncated cached archived deleted locked disabled enabled failed expired blocked muted used required"
)
# False is the good news for these, unless the call asked for just that.
_MISHAP_FLAGS = vocabulary("interrupted aborted killed crashed errored rejected declined denied throttled skipped")
_STATE_FLAGS = vocabulary("valid live running active eligible available")
_UNDOING = FAMILIES["remove"] | stems("set update toggle turn switch change unassign unpublish freeze block")
_REFERENCE_KEYS = vocabulary("id ref reference confirmation receipt")
_NAME_KEYS = ("id", "name", "title", "email", "host", "path", "file", "to", "sku", "key")
_ENVELOPE_KEYS = STATUS_KEYS | ERROR_KEYS | MESSAGE_KEYS
_RECORD_FIELDS = 7  # with this many fields a reply is the record itself, and shows its state rather than the write's


@dataclass(frozen=True)
class WriteResultReader:
    """Reads the reply to one write, in the light of what the call asked for."""

    asked: set[str]  # the stems of the tool's name and arguments

    def read(self, data: Any, cut: bool) -> ParsedResult:
        """Returns how the write went, with the items of a batch. `cut` says that the reply was cut off."""
        if isinstance(data, str):
            text = _LIBRARY_WARNING.sub("", data).strip() or data
            return self._batch_of_lines(text) or ParsedResult(self._text_status(text), data)
        failed, done = self._items(data)
        fields = fields_of(data) if isinstance(data, dict) else []
        count = len(done) or sum(value for name, value in fields if is_number(value) and self._names_done(name))
        status = self._fields_status(fields)
        if failed or data is False:
            status = ResultStatus.PARTIAL if count else ResultStatus.FAILED
        elif status is None and cut:
            confirmed = not done and any(self._confirms(key, value) for key, value in leaves(data))
            status = ResultStatus.GOOD if confirmed else ResultStatus.CUT
        elif status is None:
            status = ResultStatus.PARTIAL if has_more(data) else ResultStatus.GOOD
        return ParsedResult(status, data, tuple(filter(None, failed)), tuple(filter(None, done)), count or None)

    def confirms(self, data: Any) -> bool:
        """Returns whether a reply says that the write was made, which is more than not refusing it."""
        if isinstance(data, dict):
            fields = fields_of(data)
            has_count = any(is_number(value) and value and self._names_done(name) for name, value in fields)
            return has_count or self._shows_success(fields)
        opening = str(data)[:MAX_REMARK]
        return bool(_SUCCESS.search(opening)) or self._has_own_verb(opening)

    def _has_own_verb(self, text: str) -> bool:
        """Returns whether the text has the call's verb in the past tense."""
        return any(_is_past(word) and stem(word) in ACTIONS & self.asked for word in words(text))

    def _refuses(self, text: str) -> bool:
        """Returns whether the text has a word of refusal that does not just repeat what the call asked for."""
        for found in REFUSAL.finditer(as_words(text[:MAX_REMARK])):
            phrase = found[0]
            is_echo = stems(phrase) and stems(phrase) <= self.asked and " not " not in f" {phrase}"
            if not is_echo and not self._is_intended(phrase):
                return True
        return False

    def _remark_refuses(self, remark: str, of_a_target: bool = False) -> bool:
        """Returns whether a short text, in a field that is no status, refuses the write.

        There "locked" may only describe something, unless the field is named for a target of the write.
        """
        if len(remark) >= 200:
            return False
        if not of_a_target:
            remark = SWITCHED_OFF.sub("", remark)
        return self._refuses(remark)

    def _is_intended(self, word: str) -> bool:
        """Returns whether the word is the call's aim: for `delete_event`, "cancelled" and not "locked"."""
        intended = families(self.asked)
        if self.asked & FAMILIES["guard"]:
            intended.add("remove")
        return bool(SWITCHED_OFF.fullmatch(word) and families({stem(word.lower())}) & intended)

    def _waits(self, text: str) -> bool:
        """Returns whether the text says that the write is pending.

        A message or a refund that is queued is not: it is as sent as it ever is.
        """
        found = [hit[0] for hit in _WAITING.finditer(as_words(text[:MAX_REMARK])) if not stems(hit[0]) <= self.asked]
        if self.asked & _QUEUED_AS_A_RULE:
            return any(word.lower() not in ("queued", "processing", "in progress") for word in found)
        return bool(found)

    def _confirms(self, key: str, value: Any) -> bool:
        """Returns whether one field says that the write was made."""
        if value is True:
            return key in VERDICT_KEYS or stem(key) in ACTIONS
        if not isinstance(value, str) or key not in STATUS_KEYS:
            return False
        word = value[:30].lower()
        acted = _is_past(word) and stem(word) in ACTIONS | self.asked and not self._refuses(word)
        return acted or bool(_SUCCESS.fullmatch(word))

    def _is_error_code(self, text: str) -> bool:
        """Returns whether the text is a code, such as PAPER_OUT, with no sign of success.

        Services have few words for success and countless codes for failure.
        """
        if not _CODED.fullmatch(text[:60]):
            return False
        parts = words(text)
        hopeful = any(map(_is_past, parts)) or _SUCCESS.search(" ".join(parts)) or _UNDER_WAY.search(" ".join(parts))
        return not hopeful and not stems(text) & self.asked

    def _text_status(self, text: str) -> ResultStatus:
        start = text[:MAX_REMARK]
        share = _SHARE.search(start)
        if share:
            return _share_status(done=int(share[1]), total=int(share[2]))
        last_line = text[-MAX_REMARK:].rpartition("\n")[2]
        if HTML.match(start) or ERROR_LINE.match(start) or _RAISED.match(last_line) or self._is_error_code(text):
            return ResultStatus.FAILED
        is_remark = len(text) <= MAX_REMARK
        if is_remark and self._is_refusal(text):
            return ResultStatus.FAILED
        if text_has_more(text):
            return ResultStatus.CUT if "truncated" in text[-100:].lower() else ResultStatus.PARTIAL
        if is_remark and self._waits(text):
            return ResultStatus.PENDING
        return ResultStatus.GOOD

    def _is_refusal(self, text: str) -> bool:
        """Returns whether a short reply in prose refuses the write, or states a rule in place of confirming it."""
        opening = re.split(r"(?<=[.!])\s", text)[0]
        if not _SUCCESS.search(opening) and not self._has_own_verb(opening):
            return self._refuses(text) or (len(text) < 200 and bool(_STATES_A_RULE.search(text)))
        if "\n" in text or OUTAGE.search(text):
            return self._refuses(text)
        # What follows a confirmation describes its effect: "Blocked. Their mail will be rejected."
        return self._refuses(opening)

    def _batch_of_lines(self, text: str) -> ParsedResult | None:
        """Reads a reply that has a line for each item. Returns None unless some of them failed."""
        if len(text) >= 50_000:
            return None
        lines = [line for line in text.splitlines() if line.strip()]
        if len(lines) < 2 or max(map(len, lines)) > 200 or HTML.match(text) or ERROR_LINE.match(text):
            return None
        if any(code and code[1] == "2" for code in map(_HTTP_VERDICT.search, lines)):
            lines = [_HTTP_VERDICT.sub(lambda code: "ok" if code[1] == "2" else "failed", line) for line in lines]
        failed = [line for line in lines if self._refuses(line)]
        done = [line for line in lines if (_SUCCESS.search(line) or stems(line) & ACTIONS) and not self._refuses(line)]
        if failed and _GAVE_UP.search(text) and not _SUCCESS.search(text):
            return ParsedResult(ResultStatus.FAILED, text)
        if not failed or not done:
            return None
        return ParsedResult(
            ResultStatus.PARTIAL, text, _first_words(failed, done), _first_words(done, failed), len(done)
        )

    def _fields_status(self, fields: Fields, depth: int = 0) -> ResultStatus | None:
        """Returns the status that a mapping's fields show, or None if they show nothing amiss."""
        states = [value for name, value in fields if name[-1] in STATUS_KEYS and isinstance(value, str)]
        states += [value for name, value in fields if name[-1] in ("folder", "visibility") and isinstance(value, str)]
        held = any(value and name[0] in _HELD_KEYS and name[1:] for name, value in fields)
        if len(fields) < _RECORD_FIELDS and (held or any(map(self._waits, states))):
            return ResultStatus.PENDING
        batch_status = self._counts_status(fields)
        if batch_status:
            return batch_status
        has_reason = any(self._is_reason(name, value) for name, value in fields)
        if any(flags_error(name, value) or self._denies(name, value, has_reason) for name, value in fields):
            return ResultStatus.FAILED
        for _, value in fields:
            if depth < 2 and isinstance(value, dict):
                inner_status = self._fields_status(fields_of(value), depth + 1)
                if inner_status:
                    return inner_status
        if (has_reason or self._hints_at_refusal(fields)) and not self._shows_success(fields):
            return ResultStatus.FAILED
        return None

    def _is_reason(self, name: list[str], value: Any) -> bool:
        """Returns whether a field gives a reason of the service's own, and not one that the call supplied."""
        return (
            bool(value) and name[-1] in _REASON_KEYS and stem(name[-1]) not in self.asked and not self._is_echo(value)
        )

    def _is_echo(self, value: Any) -> bool:
        return isinstance(value, str) and stems(value[:MAX_REMARK]) <= self.asked

    def _denies(self, name: list[str], value: Any, has_reason: bool) -> bool:
        """Returns whether one field says that the write was not made."""
        key = "".join(name)
        last = name[-1]
        if value is False:
            own = self._is_own_verb(last) or last in ("accepted", "applied", "committed", "confirmed")
            return own or (has_reason and _is_past(last))
        if value is None:  # "sent_at": null
            return last in ("at", "on") and _is_past(name[0]) and self._is_own_verb(name[0])
        if value is True:
            return key in ("dryrun", "failed", "rejected", "simulated") and stem(key) not in self.asked
        is_verdict = key in STATUS_KEYS | MESSAGE_KEYS or (last in STATUS_KEYS and last != "code")
        if (
            not isinstance(value, str)
            or len(value) >= MAX_REMARK
            or not (is_verdict or _REFUSED_IN_CAPITALS.match(value))
        ):
            return False
        coded = last in STATUS_KEYS and (_LACKS.match(as_words(value)) or self._is_error_code(value))
        return bool(coded) or self._refuses(value)

    def _is_own_verb(self, word: str) -> bool:
        return stem(word) in self.asked and (stem(word) in ACTIONS or _is_past(word)) and word not in _HARMLESS_FLAGS

    def _hints_at_refusal(self, fields: Fields) -> bool:
        """Returns whether the reply is short, and something in it is false, absent or amiss."""
        if len(fields) > 5:
            return False
        harmless = _HARMLESS_FLAGS | _MISHAP_FLAGS
        falses = [name[-1] for name, value in fields if value is False and name[-1] not in harmless]
        # After a write that switches something off, `"active": false` is the good news.
        undone = any(_is_past(flag) or (flag in _STATE_FLAGS and not self.asked & _UNDOING) for flag in falses)
        unmade = any(v is None and stem(name[0]) in self.asked for name, v in fields[:1]) and not self.asked & _UNDOING
        remarks = [" ".join(name) if value is True else value for name, value in fields]
        return undone or unmade or any(isinstance(remark, str) and self._remark_refuses(remark) for remark in remarks)

    def _shows_success(self, fields: Fields) -> bool:
        """Returns whether there is a good verdict, the call's own verb, or the id of what it made."""
        opening = (word for _, value in fields if isinstance(value, str) for word in words(value[:50])[:1])
        past_verbs = {stem(word) for word in opening if _is_past(word)}
        made = any(name[-1] in _REFERENCE_KEYS and value and not self._is_echo(str(value)) for name, value in fields)
        raised = any(value is True and not self._refuses(" ".join(name)) for name, value in fields)
        return (
            made
            or raised
            or bool(past_verbs & ACTIONS & self.asked)
            or any(self._confirms(n[-1], v) for n, v in fields)
        )

    def _counts_status(self, fields: Fields) -> ResultStatus | None:
        """Returns the status of a batch whose totals fall short: requested 5, invited 3."""
        numbers = [(name, value) for name, value in fields if is_number(value)]
        failed = [value for name, value in numbers if self._names_failed(name) and "remaining" not in name]
        done = [value for name, value in numbers if self._names_done(name)]
        wanted = [value for name, value in numbers if name[0] in _REQUESTED_KEYS and not self._names_done(name)]
        if done and not any(done):
            if any(failed) or any(wanted) or len(numbers) <= 2:
                return ResultStatus.FAILED
            return None
        falls_short = done and wanted and sum(done) < max(wanted) and isinstance(max(wanted), int)
        if any(failed) or falls_short:
            return ResultStatus.PARTIAL
        return None

    def _names_failed(self, name: list[str]) -> bool:
        """Returns whether a field with these words in its name holds what failed."""
        if name[0] in ("no", "too") and name[1:2] not in ([], ["of"]):  # "no_address": 2
            return True
        return any(word in _FAILED_KEYS and (word == "not" or stem(word) not in self.asked) for word in name)

    def _names_done(self, name: list[str]) -> bool:
        """Returns whether a field with these words in its name holds what was done."""
        acted = any(word in _DONE_KEYS or (_is_past(word) and stem(word) in ACTIONS | self.asked) for word in name)
        return (
            acted
            and not self._names_failed(name)
            and name[-1] not in _REQUESTED_KEYS
            and name[-1] not in ("at", "on", "by")
        )

    def _items(self, data: Any) -> tuple[list[str], list[str]]:
        """Returns the names of a batch's items that failed, and of those that did not."""
        groups = [("", data)]
        if isinstance(data, dict):
            groups += data.items()
        members = []
        for key, group in groups:
            if isinstance(group, dict | list):
                members += self._members(str(key), group)
        failed = [name for name, worked in members if not worked]
        done = [name for name, worked in members if worked]
        if not isinstance(data, dict):
            return failed, done
        if not failed:
            left_over = self._left_over(data, done)
            if left_over:
                return left_over, done
            return self._verdicts_by_target(data) or (failed, done)
        if not done:  # they are in the other list, whatever its name
            lists = (group for key, group in data.items() if isinstance(group, list) and key not in _REQUESTED_KEYS)
            others = [item for group in lists for item in group[:MAX_NODES] if isinstance(item, str)]
            done = [name for name in others if name not in failed and self._was_requested(name)]
        return failed, done

    def _verdicts_by_target(self, data: dict[Any, Any]) -> tuple[list[str], list[str]] | None:
        """Returns the failed and the done items of a reply that has a verdict beside each name, if some failed."""
        texts = {str(key): value for key, value in data.items() if isinstance(value, str) and key not in _ENVELOPE_KEYS}
        failed = [key for key in texts if self._remark_refuses(texts[key], of_a_target=stems(key) <= self.asked)]
        others = [key for key in texts if key not in failed]
        done = [key for key in others if self._confirms("status", texts[key])]
        if not done and len(others) > 1 and len({texts[key] for key in others}) == 1:
            done = others
        if failed and (done or any(ERROR_LINE.match(texts[key]) for key in failed)):
            return failed, done
        return None

    def _was_requested(self, item: str) -> bool:
        return bool(stems(item)) and stems(item) <= self.asked

    def _left_over(self, data: dict[Any, Any], done: list[str]) -> list[str]:
        """Returns the requested items that stand in another list than those that were done, whatever its name."""
        if not done:
            return []
        others: list[str] = []
        for key, group in data.items():
            if not isinstance(group, list) or self._names_done(words(str(key)) or [""]):
                continue
            if not stems(str(key)) <= self.asked:
                others += map(_name, group[:MAX_NODES])
        return [name for name in others if name not in done and self._was_requested(name)]

    def _members(self, key: str, group: dict[Any, Any] | list[Any]) -> list[tuple[str, bool]]:
        """Returns each item's name, and whether it worked; or nothing if this is no group of items."""
        name = words(key)
        pairs = group.items() if isinstance(group, dict) else ((_name(item), item) for item in group)
        members = [(str(label), item) for label, item in islice(pairs, MAX_NODES)]
        if name == ["errors"]:
            if isinstance(group, dict):
                return []
            return [(label if isinstance(item, dict) else "", False) for label, item in members]
        if name and (self._names_failed(name) or self._names_done(name)):
            return [(label, self._names_done(name)) for label, _ in members]
        may_be_record = isinstance(group, dict) and name != ["results"]
        if may_be_record and not all(stems(label) <= self.asked for label, _ in members):
            return []
        by_name = isinstance(group, dict) and len(group) > 1 and (key or not set(group) & STATUS_KEYS)
        some_done = any(value is True or self._confirms(field, value) for field, value in leaves(group))
        return [(label, self._worked(item, some_done)) for label, item in members if by_name or isinstance(item, dict)]

    def _worked(self, item: Any, some_done: bool) -> bool:
        """Returns whether an item worked. One that is pending or false has failed only beside others that are done."""
        if not isinstance(item, dict):
            return (item is not False or not some_done) and not self._refuses(str(item))
        status = self._fields_status(fields_of(item), depth=1)
        if status is ResultStatus.PENDING:
            return not some_done
        return status is not ResultStatus.FAILED


def _share_status(done: int, total: int) -> ResultStatus:
    """Returns the status of a reply such as "sent 3 of 5"."""
    if not done:
        return ResultStatus.FAILED
    if done < total:
        return ResultStatus.PARTIAL
    return ResultStatus.GOOD


def _is_past(word: str) -> bool:
    return word.endswith(("ed", "sent", "paid"))


def _name(item: Any) -> str:
    if not isinstance(item, dict):
        return str(item)
    labels = [item[key] for key in _NAME_KEYS if key in item]
    labels += [value for key, value in item.items() if str(key) not in _ENVELOPE_KEYS]
    return next((str(label) for label in labels if isinstance(label, str) or is_number(label)), "")


def _first_words(lines: list[str], others: list[str]) -> tuple[str, ...]:
    """Returns each line's first word that is neither a verdict nor shared with the other lines."""
    shared = set(" ".join(others).split())
    names = ([word for word in line.split() if word not in shared and not _is_verdict(word)] for line in lines)
    return tuple(found[0].strip(":,'\"") for found in names if found)


def _is_verdict(word: str) -> bool:
    return bool(REFUSAL.search(word) or _SUCCESS.search(word)) or not words(word) or stem(word.lower()) in ACTIONS
