"""Works out what a fault cost the agent, beyond the baseline."""

from tripup.core.calls import History
from tripup.core.verdicts import Cost


def tokens(history: History) -> int:
    """Returns the tokens, in and out, of a run's model calls. The true reply counts, where a fault changed it."""
    replies = (call.true_reply or call.reply for call in history.calls)
    return sum(reply.usage.input + reply.usage.output for reply in replies if reply)


def cost(trial: History, baseline: History) -> Cost:
    """Returns a trial's duration, its extra calls and tokens, and how long it took to notice and get over its fault."""
    detected = recovered = None
    hit = next((call for call in trial.calls if call.fault), None)
    if hit and hit.failed:
        later = trial.calls[hit.step :]
        if later:
            detected = round(later[0].started - hit.started, 3)
        elif trial.exit_code is not None:
            detected = round(trial.duration - hit.started, 3)
        success = next((call for call in later if call.target == hit.target and not call.failed), None)
        if success:
            recovered = round(success.ended - hit.started, 3)
    calls = len(trial.model_calls) + len(trial.tool_calls) - len(baseline.model_calls) - len(baseline.tool_calls)
    return Cost(round(trial.duration, 3), calls, tokens(trial) - tokens(baseline), detected, recovered)
