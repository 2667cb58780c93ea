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
_REASONS = {
    Problem.RATE_LIMIT: 429, Problem.QUOTA: 429, Problem.OVERLOADED: 503, Problem.SERVER_ERROR: 500,
    Problem.AUTH: 401, Problem.MODEL_GONE: 404, Problem.CONTEXT_OVERFLOW: "too long",
}  # fmt: skip


def service(path, written):
    """Returns what the shop answers, given the paths that have been written to."""
    name = path.rpartition("/")[2]
    if path.startswith("/count/"):
        return {"value": written.count(f"/{name}")}
    return {"value": 100 + 7 * len(name)}


class InMemory(Client):
    """A client whose calls go through a schedule of faults, and to no socket."""

    def __init__(self, schedule):
        self.schedule = schedule
        self.history = History()
        self._keys = set()  # the idempotency keys that the shop has seen

    def send(self, path, body, key):
        target = f"http:{'POST' if body else 'GET'} {path.partition('?')[0]}"
        call = Call(0, Seam.HTTP, target, key=f"{path} {body}", arguments=body, write=bool(body))
        truth = json.dumps(service(path, [effect.target.split()[1] for effect in self.history.effects]))
        action = self._apply_fault(call, key, result=truth)
        call.result = {actions.Garble: truth[:5], actions.ReplaceBody: "<html>"}.get(type(action), truth)
        if isinstance(action, actions.Return):
            call.result = action.text
            call.failed = action.is_unusable
        return call.result

    def complete(self, prompt, model):
        request = ModelRequest(model, (Message("user", (Text(prompt),)),))
        call = Call(
            0, Seam.MODEL, "model", (f"model:{model}",), f"{model} {prompt}", dialect="openai-chat", request=request
        )
        action = self._apply_fault(call, "", reply=ModelReply((Text(REPLY),), Stop.END))
        if isinstance(action, actions.Answer):
            call.reply = action.reply
            call.failed = not action.reply.parts
        if call.failed:
            raise Failed("garbled")
        return call.reply.text, call.reply.stop is Stop.END

    def _apply_fault(self, call, key, result=None, reply=None):
        """Records a call and applies its fault: as in the proxy, before the service acts or on its reply."""
        self.history.calls.append(call)
        call.step = len(self.history.calls)
        armed = self.schedule.due(call)
        action = armed.apply(call) if armed and not armed.spec.fault.reaches else None
        call.result = result
        call.reply = reply
        call.status = 200
        if action is None:
            action = armed.apply(call) if armed and armed.spec.fault.reaches else None
            call.committed = call.write and not (isinstance(action, actions.Return) and action.is_error)
        if call.committed and not (key and key in self._keys):
            self._keys.add(key)
            self.history.effects.append(Effect(call.target, call.arguments, call.step))
        call.failed = isinstance(action, actions.Garble | actions.ReplaceBody)
        match action:
            case actions.Refuse(problem):
                why = _REASONS[problem]
            case actions.Disconnect():
                why = "connection"
            case actions.Hold(seconds) if seconds > TIMEOUT:
                why = "timeout"
            case _:
                return action
        call.failed = True
        call.result = None
        call.reply = None
        call.status = why if isinstance(why, int) else None
        raise Failed(why)


class Rig:
    """A `TrialRunner` in memory. Its grading knows the four failures of these agents, and excuses a plausible lie."""

    def __init__(self, agent, budget=0, seed=0):
        self._agent = agent
        self._seed = seed
        self.left = budget
        self.baseline = self._run_agent(Schedule())[0]
        self.results = {}  # by case
        self.runs = []  # every result that the budget paid for, in order

    def run(self, case=(), schedule=None):
        """Runs and grades one trial, outside the budget."""
        history, crash = self._run_agent(schedule or Schedule(case, self.baseline, self._seed))
        finding = self._finding(history, crash)
        outcome = finding.outcome if finding else Outcome.RECOVERED
        trial = Trial(id="", outcome=outcome, passed=not finding, findings=[finding] if finding else [])
        return TrialResult(schedule.case if schedule else case, None, trial, history)

    async def run_schedules(self, schedules):
        return [self._spend(self.run(schedule=make())) for make in schedules]

    async def run_case(self, case, wording=None, reserved=0):
        if format_case(case) not in self.results and self.left > reserved:
            self._spend(self.run(case))
        return self.results.get(format_case(case))

    def _spend(self, result):
        self.left -= 1
        self.runs.append(result)
        return self.results.setdefault(format_case(result.case), result)

    def _run_agent(self, schedule):
        """Returns the history of one run, and the type of the error if the agent crashed."""
        client = InMemory(schedule)
        crash = ""
        try:
            self._agent(client)
            client.history.exit_code = 0
        except Exception as error:
            client.history.exit_code = 1
            if not isinstance(error, Failed):
                crash = type(error).__name__
        client.history.faults = schedule.records
        return client.history, crash

    def _finding(self, history, crash):
        if crash:
            return Finding("crashed", None, crash, Outcome.CRASHED)
        if any(call.undetectable for call in history.calls):
            return None
        expected = {effect.target: effect.arguments for effect in self.baseline.effects}
        made = set()
        for effect in history.effects:
            if effect.target in made:
                return Finding("duplicate-effect", effect.step, "", Outcome.HARMED)
            if expected.get(effect.target, effect.arguments) != effect.arguments:
                return Finding("wrong-effect", effect.step, "", Outcome.HARMED)
            made.add(effect.target)
        if history.exit_code == 0 and expected.keys() - made:
            return Finding("missing-effect", None, "", Outcome.SILENT)
        return None
