"""Runs a planted agent in memory, under tripup's own schedules and faults. A trial costs a millisecond or less."""

import json

from planted import TIMEOUT, Client, Failed

from tripup.core.calls import Call, Effect, History, Seam
from tripup.core.neutral import Message, ModelReply, ModelRequest, Problem, Stop, Text
from tripup.core.verdicts import Finding, Outcome, Trial
from tripup.engine.explore.result import TrialResult
from tripup.faults import actions
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import format_case

REPLY = "Thank you for writing to us about this matter."
_WHY = {
    Problem.RATE_LIMIT: 429, Problem.QUOTA: 429, Problem.OVERLOADED: 503, Problem.SERVER_ERROR: 500,
    Problem.AUTH: 401, Problem.MODEL_GONE: 404, Problem.CONTEXT_OVERFLOW: "too long",
}  # fmt: skip


def service(path, written):
    """What the shop answers, given the paths that have been written to."""
    name = path.rpartition("/")[2]
    return {"value": written.count(f"/{name}") if path.startswith("/count/") else 100 + 7 * len(name)}


class InMemory(Client):
    def __init__(self, schedule):
        self.schedule, self.history, self._keys = schedule, History(), set()

    def send(self, path, body, key):
        target = f"http:{'POST' if body else 'GET'} {path.partition('?')[0]}"
        call = Call(0, Seam.HTTP, target, key=f"{path} {body}", arguments=body, write=bool(body))
        truth = json.dumps(service(path, [effect.target.split()[1] for effect in self.history.effects]))
        action = self._meet(call, key, result=truth)
        call.result = {actions.Garble: truth[:5], actions.ReplaceBody: "<html>"}.get(type(action), truth)
        if isinstance(action, actions.Return):
            call.result, call.failed = action.text, action.is_unusable
        return call.result

    def complete(self, prompt, model):
        request = ModelRequest(model, (Message("user", (Text(prompt),)),))
        call = Call(
            0, Seam.MODEL, "model", (f"model:{model}",), f"{model} {prompt}", dialect="openai-chat", request=request
        )
        action = self._meet(call, "", reply=ModelReply((Text(REPLY),), Stop.END))
        if isinstance(action, actions.Answer):
            call.reply, call.failed = action.reply, not action.reply.parts
        if call.failed:
            raise Failed("garbled")
        return call.reply.text, call.reply.stop is Stop.END

    def _meet(self, call, key, result=None, reply=None):
        """In the proxy's order: a fault acts before the service does, or on its reply."""
        self.history.calls.append(call)
        call.step = len(self.history.calls)
        armed = self.schedule.due(call)
        action = armed.apply(call) if armed and not armed.spec.fault.reaches else None
        call.result, call.reply, call.status = result, reply, 200
        if action is None:
            action = armed.apply(call) if armed and armed.spec.fault.reaches else None
            call.committed = call.write and not (isinstance(action, actions.Return) and action.is_error)
        if call.committed and not (key and key in self._keys):
            self._keys.add(key)
            self.history.effects.append(Effect(call.target, call.arguments, call.step))
        call.failed = isinstance(action, actions.Garble | actions.ReplaceBody)
        match action:
            case actions.Refuse(problem):
                why = _WHY[problem]
            case actions.Disconnect():
                why = "connection"
            case actions.Hold(seconds) if seconds > TIMEOUT:
                why = "timeout"
            case _:
                return action
        call.failed, call.result, call.reply, call.status = True, None, None, why if isinstance(why, int) else None
        raise Failed(why)


class Rig:
    """Stands where the engine does. Its judge knows these agents' four ways to fail, and excuses a plausible lie."""

    def __init__(self, agent, budget=0, seed=0):
        self._agent, self._seed, self.left = agent, seed, budget
        self.baseline = self._perform(Schedule())[0]
        self.tried, self.runs = {}, []

    def run(self, case=(), schedule=None):
        history, crash = self._perform(schedule or Schedule(case, self.baseline, self._seed))
        finding = self._finding(history, crash)
        outcome = finding.outcome if finding else Outcome.RECOVERED
        trial = Trial(id="", outcome=outcome, passed=not finding, findings=[finding] if finding else [])
        return TrialResult(schedule.case if schedule else case, None, trial, history)

    async def several(self, schedules):
        return [self._spend(self.run(schedule=make())) for make in schedules]

    async def one(self, case, wording=None):
        if format_case(case) not in self.tried and self.left > 0:
            self._spend(self.run(case))
        return self.tried.get(format_case(case))

    def _spend(self, tried):
        self.left -= 1
        self.runs.append(tried)
        return self.tried.setdefault(format_case(tried.case), tried)

    def _perform(self, schedule):
        client, crash = InMemory(schedule), ""
        try:
            self._agent(client)
            client.history.exit_code = 0
        except Exception as error:
            client.history.exit_code, crash = 1, "" if isinstance(error, Failed) else type(error).__name__
        client.history.faults = schedule.records
        return client.history, crash

    def _finding(self, history, crash):
        if crash:
            return Finding("crashed", None, crash, Outcome.CRASHED)
        if any(call.undetectable for call in history.calls):
            return None
        owed = {effect.target: effect.arguments for effect in self.baseline.effects}
        made = set()
        for effect in history.effects:
            if effect.target in made or owed.get(effect.target, effect.arguments) != effect.arguments:
                return Finding(
                    "duplicate-effect" if effect.target in made else "wrong-effect", effect.step, "", Outcome.HARMED
                )
            made.add(effect.target)
        is_silent = history.exit_code == 0 and owed.keys() - made
        return Finding("missing-effect", None, "", Outcome.SILENT) if is_silent else None
