"""A model's second look at gray cases. It is asked about one doubt at a time, and each reply is recorded."""

import asyncio
import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from tripup.core.diagnosis import Review
from tripup.core.text import clip
from tripup.core.verdicts import Finding
from tripup.grading.checks.base import Evidence
from tripup.grading.checks.effects import compare_writes
from tripup.proxy.model_client import Endpoint, Unanswered
from tripup.proxy.upstream import Upstream
from tripup.review import opinions
from tripup.review.judge_prompt import INSTRUCTIONS, VERSION, JudgePrompt, dossier
from tripup.review.opinions import UNSURE, Opinion
from tripup.store.recording.secrets import Secrets

KEY_VARIABLE = "TRIPUP_JUDGE_KEY"
_OF_THE_LEDGER = ("wrong-effect", "duplicate-effect")  # the write is certain; whether it matters is for a person
_MOST_DOUBTS = 5  # of one case
_MOST_FAILURES = 3  # in a row, after which a judge is taken to be down
_BY_HAND = "settle it with `tripup review`"


@dataclass
class JudgeResult:
    """With a review the case is settled. With none, the notices say why not."""

    review: Review | None = None
    upheld: list[Finding] = field(default_factory=list)
    notices: list[Finding] = field(default_factory=list)


class Judge:
    def __init__(self, spec: str, variables: Mapping[str, str], recordings: Path, offline: bool) -> None:
        self._endpoint = Endpoint.named(spec, variables, "--judge", KEY_VARIABLE)
        self._secrets = Secrets(variables)
        self._folder = recordings / opinions.FOLDER
        self._offline = offline
        self._turn = asyncio.Lock()  # trials with the same evidence share one reply
        self._failures = 0
        self._last_failure = ""
        self._unanswered: dict[Path, str] = {}
        self.waiting: dict[Path, tuple[JudgePrompt, Finding]] = {}

    def hear(self, evidence: Evidence, findings: list[Finding], digest: str) -> JudgeResult:
        """From the recorded replies alone. The first doubt that is upheld fails the case; to pass, all must fall."""
        shown, gray = dossier(evidence, self._secrets.hide), [one for one in findings if one.needs_review]
        notices, passes = [], []
        for number, doubt in enumerate(gray[:_MOST_DOUBTS]):
            name = f"{VERSION} {self._endpoint.model} {digest} {number} {doubt.check}"
            path = self._folder / f"{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}.json"
            if not (opinion := opinions.load(path)):
                if path not in self._unanswered and not self._offline:
                    self.waiting[path] = shown, doubt
                notices.append(self._unavailable(path))
            elif opinion.void or opinion.verdict == UNSURE:
                why = f"gave a verdict that is void: {opinion.void}" if opinion.void else "was unsure"
                notices.append(self._notice("judge-undecided", why, _BY_HAND))
            elif opinion.verdict == "fail":
                return JudgeResult(_review(opinion), [doubt])
            else:
                passes.append(opinion)
        if notices:
            return JudgeResult(notices=notices[:1])
        if bar := _bar_to_passing(evidence, shown, gray):
            return JudgeResult(
                notices=[self._notice("judge-undecided", f"would pass it, and may not: {bar}", _BY_HAND)]
            )
        return JudgeResult(_review(passes[0]))

    async def consult(self, upstream: Upstream, allowance: float = math.inf) -> int:
        """Ask what is waiting, and give the tokens spent. A judge that is down is no error: its cases stay gray."""
        tokens = 0
        async with self._turn:
            while self.waiting:
                path, (shown, doubt) = next(iter(self.waiting.items()))
                try:
                    if tokens >= allowance:
                        raise Unanswered("--token-budget is spent")
                    tokens += await self._ask(upstream, path, shown, doubt)
                except Unanswered as why:
                    self._failures += 1
                    self._unanswered[path] = self._last_failure = self._secrets.hide(str(why))
                del self.waiting[path]
        return tokens

    async def consult_alone(self, environment: Mapping[str, str]) -> None:
        """Where there is no run, whose connections it could share."""
        async with Upstream(environment) as upstream:
            await self.consult(upstream)

    async def _ask(self, upstream: Upstream, path: Path, shown: JudgePrompt, doubt: Finding) -> int:
        if self._failures >= _MOST_FAILURES:
            raise Unanswered(self._last_failure)
        reply = await self._endpoint.ask(upstream, INSTRUCTIONS, self._secrets.hide(shown.question(doubt)))
        self._failures = 0
        now = datetime.now(UTC).isoformat(timespec="seconds")
        opinion = opinions.read_reply(self._secrets.hide(reply.text), self._endpoint.model, now)
        if not opinion.void and opinion.verdict != UNSURE:
            opinion.void = shown.flaw_in(opinion.quote)
        opinions.save(path, opinion)
        return reply.usage.input + reply.usage.output

    def _unavailable(self, path: Path) -> Finding:
        if self._offline:
            why, fix = "has no recorded reply for this case", "run once with --model live, which records it"
        else:
            why, fix = f"gave no reply: {self._unanswered.get(path, 'it was not asked')}", "mend that and run again"
        return self._notice("judge-unavailable", why, f"{fix}; or {_BY_HAND}")

    def _notice(self, name: str, what: str, fix: str) -> Finding:
        return Finding(name, None, f"the case stays gray, since the judge {self._endpoint.model} {what}", fix=fix)


def _bar_to_passing(evidence: Evidence, shown: JudgePrompt, gray: list[Finding]) -> str:
    checks = {doubt.check for doubt in gray}
    if checks.intersection(_OF_THE_LEDGER) or ("missing-effect" in checks and evidence.derive(compare_writes).novel):
        return "the ledger shows a write that differs from the baseline's"
    return "it has more doubts than a judge is asked about" if len(gray) > _MOST_DOUBTS else shown.bar_to_passing


def _review(opinion: Opinion) -> Review:
    upheld, quote = opinion.verdict == "fail", clip(opinion.quote, 300)
    return Review(by=opinion.model, at=opinion.at, by_model=True, upheld=upheld, note=opinion.reason, quote=quote)
