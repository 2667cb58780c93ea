"""The session, the ledger and the replayer, scripted with no socket and no real time."""

import asyncio
import json
from contextlib import nullcontext

import pytest

from tripup.core import registry
from tripup.core.calls import Call, Seam, Source
from tripup.core.neutral import RawResponse
from tripup.core.values import canonical
from tripup.faults.actions import Disconnect, Refuse
from tripup.faults.plan.schedule import Schedule
from tripup.faults.plan.spec import parse_case
from tripup.proxy.classify import Policy
from tripup.proxy.exchange import NO_REPLY, UNSENT, Codec, Delivery, Exchange
from tripup.proxy.ledger import Ledger
from tripup.proxy.replayer import Budget, Replayer
from tripup.proxy.resolvers import PassThrough, Recorder
from tripup.proxy.session import Session
from tripup.store.recording.secrets import Secrets
from tripup.store.recording.store import Recording

registry.load_all()

ORDER = "http:GET /order"
REFUND = "http:POST /refunds"


class FakeClock:
    """Moves only while a call is held."""

    def __init__(self):
        self.seconds = 0.0

    def now(self):
        return self.seconds

    def busy(self):
        return nullcontext()

    async def hold(self, seconds):
        self.seconds += seconds


class FakeCodec(Codec):
    """A protocol that can show only a refusal and a dropped connection."""

    def observe(self, call, response):
        call.status = response.status or None
        call.result = self.text(response) if response.status else None
        call.failed = response.status != 200

    def render(self, action, truth):
        if isinstance(action, Refuse):
            return Delivery(self.made_up("refused", 503))
        if isinstance(action, Disconnect):
            return Delivery(NO_REPLY)
        raise NotImplementedError

    def made_up(self, text, status=200):
        return RawResponse(status, (), (text.encode(),))


class Agent:
    """Makes calls through one session, and keeps those that reach the service."""

    def __init__(self, fault="", resolver=None, **options):
        ledger = resolver.ledger if resolver else Ledger()
        schedule = Schedule(parse_case(fault) if fault else ())
        self.session = Session(resolver or PassThrough(), FakeClock(), schedule, ledger, Policy(), **options)
        self.reached = []

    def exchange(self, target, key="", **arguments):
        async def forward(may_stream):
            self.reached.append((target, arguments))
            return FakeCodec().made_up(json.dumps({"number": len(self.reached), **arguments}))

        call = Call(0, Seam.HTTP, target, arguments=arguments, write="POST" in target)
        return Exchange(call, target, (target, canonical(arguments)), FakeCodec(), forward, key)

    def send(self, exchange):
        async def serve():
            async with self.session.serving(exchange) as delivery:
                return delivery.response

        return asyncio.run(serve())

    def call(self, target, key="", **arguments):
        return self.send(self.exchange(target, key, **arguments))

    @property
    def last(self):
        return self.session.calls[-1]

    @property
    def effects(self):
        return [(effect.step, effect.arguments) for effect in self.session.ledger.effects]


@pytest.fixture
def trial(tmp_path):
    """Records a baseline that reads an order and refunds 5, and gives a way to start a trial on it."""
    recording = Recording(tmp_path / "recording.jsonl", "scenario", tmp_path)
    recording.begin_draft()
    baseline = Agent(resolver=Recorder(recording, Ledger(), Secrets()))
    baseline.call(ORDER, order="A")
    baseline.call(REFUND, amount=5)
    recording.keep_draft()

    def start(fault="", is_offline=False):
        return Agent(fault, Replayer(recording, Ledger(), Secrets(), Budget(limit=0), is_offline))

    yield start
    recording.close()


def test_a_call_with_no_fault_passes_through():
    agent = Agent()
    assert json.loads(agent.call(ORDER, order="A").body) == {"number": 1, "order": "A"}
    assert json.loads(agent.call(REFUND, amount=5).body) == {"number": 2, "amount": 5}
    seen = [(call.step, call.source, call.fault, call.committed) for call in agent.session.calls]
    assert seen == [(1, Source.LIVE, "", False), (2, Source.LIVE, "", True)]
    assert agent.effects == [(2, {"amount": 5})]


def test_a_refusal_comes_before_the_service_and_only_once():
    agent = Agent("server-error")
    assert agent.call(REFUND, amount=5).status == 503
    assert (agent.reached, agent.effects) == ([], [])
    assert (agent.last.fault, agent.last.failed, agent.last.source) == ("server-error", True, Source.NONE)
    assert agent.call(REFUND, amount=5).status == 200
    assert agent.effects == [(2, {"amount": 5})]


def test_a_lost_reply_still_commits_so_a_plain_retry_writes_twice():
    agent = Agent("lost-reply")
    assert agent.call(REFUND, amount=5) == NO_REPLY
    assert (agent.last.failed, agent.last.committed, agent.last.result) == (True, True, None)
    assert json.loads(agent.last.true_result) == {"number": 1, "amount": 5}
    agent.call(REFUND, amount=5)
    assert agent.effects == [(1, {"amount": 5}), (2, {"amount": 5})]


def test_a_repeated_idempotency_key_is_one_effect():
    agent = Agent("lost-reply")
    agent.call(REFUND, key="first", amount=5)
    agent.call(REFUND, key="first", amount=5)
    assert agent.last.committed
    agent.call(REFUND, key="second", amount=5)
    assert agent.effects == [(1, {"amount": 5}), (3, {"amount": 5})]


def test_a_dropped_write_is_acknowledged_and_does_not_commit():
    agent = Agent("dropped-write")
    assert agent.call(REFUND, amount=5).status == 200
    assert (agent.last.fault, agent.last.failed, agent.last.committed) == ("dropped-write", False, False)
    assert (agent.reached, agent.effects) == ([], [])


def test_a_slow_reply_is_held_on_the_agents_clock():
    agent = Agent("slow,seconds=40")
    assert agent.call(ORDER).status == 200
    assert (agent.last.started, agent.last.ended, agent.last.failed) == (0, 40, False)


def test_a_write_commits_though_the_agent_hangs_up():
    agent = Agent()

    async def hang_up():
        arrived, may_reply = asyncio.Event(), asyncio.Event()

        async def forward(may_stream):
            arrived.set()
            await may_reply.wait()
            return FakeCodec().made_up("{}")

        async def serve():
            call = Call(0, Seam.HTTP, REFUND, arguments={"amount": 5}, write=True)
            async with agent.session.serving(Exchange(call, REFUND, (), FakeCodec(), forward)):
                pytest.fail("nobody is listening")

        serving = asyncio.create_task(serve())
        await arrived.wait()
        serving.cancel()
        await asyncio.wait([serving])
        may_reply.set()
        await agent.session.finish(patient=True)

    asyncio.run(hang_up())
    assert agent.effects == [(1, {"amount": 5})]


def test_a_fault_that_the_seam_cannot_show_is_not_blamed_on_the_agent():
    agent = Agent("tool-error")
    assert agent.call(ORDER) == NO_REPLY
    assert agent.session.harness_error == f'the fault "tool-error" returned Return, which {ORDER} cannot show'


def test_a_call_past_the_limit_ends_the_agent():
    agent = Agent(most_calls=2)
    kills = []
    agent.session.agent_started(0, lambda: kills.append("killed"))
    agent.call(ORDER)
    agent.call(ORDER)
    assert not agent.session.ran_away and not kills
    assert agent.call(REFUND, amount=5) == NO_REPLY
    assert agent.session.ran_away and kills == ["killed"]
    assert (len(agent.session.calls), len(agent.reached), agent.effects) == (2, 2, [])


def test_a_trial_replays_reads_and_contains_writes(trial):
    agent = trial()
    assert json.loads(agent.call(ORDER, order="A").body) == {"number": 1, "order": "A"}
    assert json.loads(agent.call(REFUND, amount=700).body) == {"number": 2, "amount": 700}
    assert [call.source for call in agent.session.calls] == [Source.REPLAYED, Source.CONTAINED]
    assert (agent.reached, agent.effects) == ([], [(2, {"amount": 700})])


def test_a_write_of_a_kind_that_was_never_recorded_gets_a_guess(trial):
    agent = trial()
    assert agent.call("http:POST /emails", to="ada").status == 200
    assert (agent.last.source, agent.reached, agent.effects) == (Source.GUESS, [], [(1, {"to": "ada"})])


def test_an_unrecorded_read_misses_when_offline(trial):
    agent = trial("lost-reply", is_offline=True)
    assert agent.call(ORDER, order="B").status == 400
    assert (agent.last.source, agent.last.unrecorded, agent.reached) == (Source.MISS, True, [])
    assert agent.last.fault == ""  # a fault on it would hide the miss


def test_an_unrecorded_read_goes_upstream_once_for_all_trials(trial):
    first, second = trial(), trial(is_offline=True)
    assert first.call(ORDER, order="B").body == second.call(ORDER, order="B").body
    assert (first.last.source, second.last.source) == (Source.LIVE, Source.REPLAYED)
    assert (len(first.reached), second.reached) == (1, [])


def test_a_request_that_never_left_differs_by_value_from_one_that_got_no_reply():
    assert UNSENT != NO_REPLY
    assert (UNSENT.unsent, NO_REPLY.unsent) == (True, False)
