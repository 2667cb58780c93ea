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
    """A resolver that answers from the record, and refuses a model call or a write that the record lacks."""

    async def resolve(self, exchange: Exchange, untouched: bool) -> RawResponse:
        call = exchange.call
        request = self.matcher.of(exchange.lines)
        finished = None if exchange.settled else self.replay.take(request)
        if finished:
            self.claim(exchange, finished)
        elif call.request or (call.write and not self.replay.was_withheld(request)):
            call.source = Source.MISS
            call.note = f"this call of {target_name(call.target)} is not on the record"
            return exchange.codec.made_up(f"tripup: {call.note}", 400)
        return await super().resolve(exchange, untouched)


async def rerun(context: RunContext, record: JobRecord) -> tuple[History, str]:
    """Runs a completed job again. Returns what the agent did, and how that differs from the record ("" if not)."""
    if not jobs.is_completed(record):
        raise TripupError(f"job {record.job} has not completed. `tripup resume` finishes it; `tripup verify` shows it.")
    tools = ", ".join(unseen.tool for unseen in record.all(Unseen))
    if tools:
        warning = f"tripup cannot see what {tools} does, so it would be done again for real."
        if not (context.ask and await context.ask(f"{warning} Go on?")):
            raise TripupError(f"{warning} To go on all the same, run this at a terminal.")
    runner = AgentRunner(context, context.settings.jobs[0])
    journal = Rerun(record, context.secrets, context.root, checkpoint="")
    history = (await runner.run(RunPlan(resolver=journal, ledger=Ledger()))).history
    for call in history.calls:
        if call.source is Source.MISS:
            return history, f"At step {call.step}, {call.note}."
    skipped = journal.divergence.skipped_calls()
    if skipped:
        return history, f"The agent did not make {count(len(skipped), 'call')} on the record. It may have a checkpoint."
    if history.exit_code != 0:
        return history, f"The agent exited {history.exit_code}."
    return history, ""
