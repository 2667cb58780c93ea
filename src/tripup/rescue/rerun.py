"""Runs a job again against its record alone: no token is bought, no write is made, and the record stays as it is."""

from tripup.core.calls import History, Source
from tripup.core.neutral import RawResponse
from tripup.core.targets import target_name
from tripup.core.text import count
from tripup.engine.agent_runner import AgentRunner
from tripup.engine.context import RunContext
from tripup.engine.run_plan import RunPlan
from tripup.errors import TripupError
from tripup.proxy.exchange import Exchange
from tripup.proxy.ledger import Ledger
from tripup.rescue import jobs
from tripup.rescue.entries import Unseen
from tripup.rescue.journal import Journal
from tripup.rescue.record import JobRecord


class Rerun(Journal):
    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        call, replay = exchange.call, self.replay
        request = self.likeness.of(exchange.lines)
        if not exchange.settled and (finished := replay.take(request)):
            self.claim(exchange, finished)
        elif call.request or (call.write and not replay.was_withheld(request)):
            call.source, call.note = Source.MISS, f"this call of {target_name(call.target)} is not on the record"
            return exchange.codec.made_up(f"tripup: {call.note}", 400)
        return await super().resolve(exchange, untouched)


async def rerun(context: RunContext, record: JobRecord) -> tuple[History, str]:
    """What the agent did, and how that differs from the record; nothing, if it does not."""
    if not jobs.is_completed(record):
        raise TripupError(f"job {record.job} has not completed. `tripup resume` finishes it; `tripup verify` shows it.")
    if tools := ", ".join(unseen.tool for unseen in record.all(Unseen)):
        warning = f"tripup cannot see what {tools} does, so it would be done again for real."
        if not (context.ask and await context.ask(f"{warning} Go on?")):
            raise TripupError(f"{warning} To go on all the same, run this at a terminal.")
    runner, journal = (
        AgentRunner(context, context.settings.jobs[0]),
        Rerun(record, context.secrets, context.root, saved=""),
    )
    history = (await runner.run(RunPlan(resolver=journal, ledger=Ledger()))).history
    if missed := next((call for call in history.calls if call.source is Source.MISS), None):
        return history, f"At step {missed.step}, {missed.note}."
    if left := journal.course.left():
        return history, f"The agent did not make {count(len(left), 'call')} on the record. It may have a checkpoint."
    return history, "" if history.exit_code == 0 else f"The agent exited {history.exit_code}."
