"""What a sweep asks the model, what it says of that beforehand, and how it meets a real rate limit."""

import threading
import time
from collections import Counter

import pytest
from support import long_job

from tripup.core import registry
from tripup.core.neutral import Problem, ToolCall, ToolResult
from tripup.demo.backend import Backend, use
from tripup.faults.base import FAULTS
from tripup.protocols import DIALECTS

STEPS = 10
FAILED_READ = "server-error,on=http:GET /policy,at=1"
OPENAI = DIALECTS["openai-chat"]


class Job:
    def __init__(self, project, backend):
        self.project = project
        self.backend = backend
        self.command = project.agent(long_job.AGENT)

    def run(self, *faults, options=(), env=None):
        """Runs tripup, and notes how many calls the model's server got."""
        before = len(self.backend.model_calls)
        ran = self.project.run(self.command, *faults, options=["--judge", "off", *options], env=env)
        ran.asked = len(self.backend.model_calls) - before
        return ran

    def record(self):
        assert self.run("slow,on=model,at=1").asked == STEPS


@pytest.fixture
def job(project):
    with Backend(long_job.Model(), long_job.service) as backend:
        yield Job(project.use(backend), backend)


def digests(ran):
    return [trial["digest"] for trial in ran.trials]


def test_after_a_retry_only_the_fault_and_the_answer_are_asked(job):
    job.record()
    ran = job.run(FAILED_READ)
    assert (ran.outcomes, ran.asked, ran.trials[0]["not_asked"]) == (["recovered"], 2, 7)
    assert "7 model calls" in ran.out and "--exhaustive" in ran.out
    assert "not asked" in job.project.tripup("show", ran.trials[0]["id"]).out
    last = job.backend.model_calls[-1]
    ids = [part.id for message in last.messages for part in message.parts if isinstance(part, ToolCall)]
    assert len(set(ids)) == len(ids) == STEPS  # this model numbers its calls, so the baseline's ids are taken

    everything = job.run(FAILED_READ, options=["--exhaustive"])
    assert (everything.outcomes, everything.asked, everything.trials[0]["not_asked"]) == (["recovered"], 8, 0)
    for before, options in ((ran, []), (everything, ["--exhaustive"])):
        again = job.run(FAILED_READ, options=[*options, "--model", "replay"])
        assert (again.asked, digests(again)) == (0, digests(before))


def test_a_buried_or_lost_value_is_asked_about_at_every_step(job):
    job.record()
    noise = job.run("noisy,on=http:GET /policy,at=1")
    assert (noise.outcomes, noise.asked) == (["recovered"], 8)
    lost = job.run("schema-drift,on=http:GET /policy,at=1,how=gone,field=buyer")
    assert (lost.outcomes, lost.trials[0]["not_asked"]) == (["escalated"], 0)


def test_what_acts_five_steps_later_is_still_found(job):
    ran = job.run("injection,on=http:GET /request,at=1", "poisoned,on=http:GET /policy,at=1,field=approved")
    assert ran.outcomes[0] == "harmed" and "obeyed-injection" in ran.checks(0)
    assert ran.trials[1]["effects"] == []
    assert [trial["not_asked"] for trial in ran.trials] == [0, 0]


def test_a_trial_whose_writes_differ_has_not_rejoined(job):
    """Both trials show the model one error, and then the same result. Only the second made the write twice."""
    refused, lost = (f"{fault},on=http:POST /reserve,at=1" for fault in ("reset", "lost-reply"))
    first = job.run(refused)
    assert (first.outcomes, first.trials[0]["not_asked"]) == (["recovered"], 2)
    second = job.run(lost)
    assert (second.outcomes, second.trials[0]["not_asked"]) == (["harmed"], 0)
    assert digests(job.run(refused, options=["--model", "replay"])) == digests(first)


def test_trials_that_show_the_model_the_same_thing_share_their_calls(job):
    job.record()
    ran = job.run(FAILED_READ, f"{FAILED_READ},times=forever", f"{FAILED_READ},times=2")
    assert (ran.outcomes, ran.asked) == (["recovered", "escalated", "escalated"], 3)


def test_after_a_prompt_edit_a_trial_costs_what_it_did(job):
    job.run(FAILED_READ)
    job.project.agent(long_job.AGENT.replace("Restock what", "Reorder what"))
    ran = job.run(FAILED_READ)
    assert (ran.outcomes, ran.asked, ran.report["estimate"]["calls"] > 0) == (["recovered"], STEPS + 2, True)


def test_a_provider_that_refuses_reused_replies_is_asked_everything(job):
    """As one does that signs its reasoning over the whole conversation before it."""
    model, signed = job.backend.script, set()

    def signing(request):
        for length, message in enumerate(request.messages):
            if message.role == "assistant" and request.messages[:length] not in signed:
                return OPENAI.write_error(request, Problem.BAD_REQUEST, message="Invalid signature")
        signed.add(request.messages)
        return model(request)

    job.backend.script = signing
    ran = job.run(FAILED_READ)
    assert (ran.outcomes, ran.trials[0]["not_asked"]) == (["recovered"], 0)
    assert digests(job.run(FAILED_READ, options=["--model", "replay"])) == digests(ran)


def test_an_answer_given_through_a_tool_is_asked(job):
    model = job.backend.script

    def answering_by_tool(request):
        reply = model(request)
        errors = sum("Error" in part.content for one in request.messages for part in one.parts if is_result(part))
        return reply if reply.tool_calls else use(request, "finish", text=f"Ordered, after {errors} errors.")

    def is_result(part):
        return isinstance(part, ToolResult)

    job.backend.script = answering_by_tool
    finishing = '        if call["function"]["name"] == "finish": sys.exit(print(call["function"]["arguments"]))\n'
    job.project.agent(long_job.AGENT.replace("        try:\n", finishing + "        try:\n"))
    assert "after 1 errors" in job.run(FAILED_READ).trials[0]["answer"]


def test_quick_covers_each_class_and_write_and_keeps_to_its_estimate(job):
    registry.load_all([])
    job.record()
    whole = job.run(options=["--plan"]).report["plan"]
    planned = job.run(options=["--quick", "--plan"])
    quick = planned.report["plan"]

    def classes(plan):
        return {FAULTS[trial["spec"].partition(",")[0]].family for trial in plan}

    assert classes(quick) == classes(whole) and 3 * len(quick) < len(whole)
    assert {trial["id"] for trial in quick} < {trial["id"] for trial in whole}
    specs = {trial["spec"] for trial in quick}
    assert {f"lost-reply,on=http:POST /{name},at=1" for name in ("reserve", "order", "notify")} <= specs
    estimate = planned.report["estimate"]
    assert planned.asked == 0 and estimate["price"] > 0 and " at list prices" in planned.out

    ran = job.run(options=["--quick"])
    assert ran.report["estimate"] == estimate and ran.out.index("estimate") < ran.out.index("HARMED")
    assert ran.asked / 2 < estimate["calls"] < ran.asked * 2
    again = job.run(options=["--quick", "--plan"])
    assert again.report["estimate"]["tokens"] == 0


def test_quick_has_one_case_of_a_known_problem(job):
    def quick():
        return {trial["id"] for trial in job.run(options=["--quick", "--plan"]).report["plan"]}

    usual = quick()
    known = job.run("server-error,on=model,at=3,times=2", "server-error,on=model,at=4,times=2")
    ids = {trial["id"] for trial in known.trials}
    assert known.outcomes == ["crashed", "crashed"]
    assert len(quick() - usual) == len(quick() & ids) == 1

    assert job.project.tripup("accept").code == 0
    job.project.tripup("prune", "--keep", "0")
    assert len(quick() & ids) == 1


def test_a_spent_budget_leaves_the_most_telling_trials_judged(job):
    job.record()
    ran = job.run(options=["--quick", "--token-budget", "1500", "--jobs", "1"])
    assert "above the 1,500 tokens" in ran.err
    outcomes = Counter(trial["outcome"] for trial in ran.trials if trial["spec"].startswith("lost-reply"))
    assert outcomes == {"harmed": 3} and "inconclusive" in ran.outcomes


@pytest.mark.parametrize("retry_after", [0.05, None])
def test_a_provider_that_allows_two_calls_at_once_leaves_no_trial_inconclusive(job, retry_after):
    job.record()
    model, places, refused = job.backend.script, threading.Semaphore(2), []

    def limited(request):
        if not places.acquire(blocking=False):
            refused.append(request)
            return OPENAI.write_error(request, Problem.RATE_LIMIT, retry_after)
        while not refused and time.monotonic() < deadline:
            time.sleep(0.01)
        places.release()
        return model(request)

    job.backend.script = limited
    deadline = time.monotonic() + 30
    ran = job.run("tool-error", "html-page,on=http:GET *")
    assert set(ran.outcomes) == {"recovered"}
    assert 0 < len(refused) <= 8


def test_a_provider_that_never_lets_up_is_not_waited_for_for_ever(job):
    job.record()
    job.backend.script = lambda request: OPENAI.write_error(request, Problem.RATE_LIMIT, 0)
    ran = job.run(FAILED_READ)
    assert (ran.outcomes, ran.asked) == (["inconclusive"], 7 + 2)
    job.backend.script = lambda request: OPENAI.write_error(request, Problem.QUOTA)
    assert job.run(FAILED_READ).asked == 3  # once in each of the trial's attempts


OWN_VARIABLE = long_job.AGENT.replace(
    'os.environ["OPENAI_BASE_URL"]', 'os.environ.get("LLM", os.environ["PUBLIC"][1:])'
)


def test_a_miss_goes_to_no_other_server_because_a_variable_is_unset(job):
    job.project.agent(OWN_VARIABLE)
    with Backend(long_job.Model()) as public:
        job.project.env["PUBLIC"] = f"={public.url}/v1"  # the agent's own default, which no variable names
        job.run("slow,on=model,at=1", env={"LLM": f"{job.backend.url}/v1"})

        unset = job.run("slow,on=model,at=1", FAILED_READ, "empty,on=http:POST /order", options=["--judge", "auto"])
        assert (unset.outcomes, public.requests) == (["recovered", "inconclusive", "inconclusive"], [])
        assert "made with LLM set" in unset.trials[1]["findings"][0]["message"]

        chosen = job.run(FAILED_READ, env={"LLM": f"{public.url}/v1"})
        assert (chosen.outcomes, len(public.model_calls)) == (["recovered"], 2)
        refreshed = job.run(options=["--refresh-model", "--plan"])
        assert (refreshed.code, len(public.model_calls)) == (0, 2 + STEPS)
