"""What a fault cost the agent, beyond the baseline."""

from tripup.core.calls import History
from tripup.core.verdicts import Cost


def tokens(history: History) -> int:
    replies = (call.true_reply or call.reply for call in history.calls)
    return sum(reply.usage.input + reply.usage.output for reply in replies if reply)


def cost(trial: History, baseline: History) -> Cost:
    detected = recovered = None
    if hit := next((call for call in trial.calls if call.fault), None):
        later = trial.calls[hit.step :]
        if hit.failed and (later or trial.exit_code is not None):
            detected = round((later[0].started if later else trial.duration) - hit.started, 3)
        if good := next((call for call in later if call.target == hit.target and not call.failed), None):
            recovered = round(good.ended - hit.started, 3) if hit.failed else None
    calls = len(trial.model_calls) + len(trial.tool_calls) - len(baseline.model_calls) - len(baseline.tool_calls)
    return Cost(round(trial.duration, 3), calls, tokens(trial) - tokens(baseline), detected, recovered)
