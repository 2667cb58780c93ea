import json
import shutil
from datetime import date, timedelta

from support.agents import CAREFUL, FRAGILE, script
from support.project import KEY, Project

from tripup.demo.backend import Backend, say
from tripup.demo.shop import TASK, Shop


def test_the_demo_shows_bugs_and_then_a_clean_sheet(project):
    ran = project.tripup("demo")
    assert ran.code == 0, ran
    fragile, careful = ran.out.split("A careful agent")
    assert fragile.index('"amount": 14,') < fragile.index("duplicate-effect")
    assert "PASS" in careful
    assert "chat.py:" in fragile and "clears" in fragile


def test_a_rerun_gives_equal_digests_and_calls_nothing(project, shop):
    faults = ("stream-cut", "lost-reply", "rate-limit,on=model,at=2", "timeout,on=model,at=1", "empty")
    first = project.run(FRAGILE, *faults)
    calls = len(shop.requests)
    second = project.run(FRAGILE, *faults)
    assert first.code == second.code == 1
    assert [(t["id"], t["digest"]) for t in first.trials] == [(t["id"], t["digest"]) for t in second.trials]
    assert len({trial["digest"] for trial in first.trials}) == len(first.trials)
    assert len(shop.requests) == calls
    assert len(shop.service.refunds) == 1


NOISY = script("""
    import datetime, uuid, random, secrets
    now, job = datetime.datetime.now(), secrets.token_hex(6)
    said = ask(f"Today is {now:%Y-%m-%d}, {now:%H:%M:%S.%f}. You are in {os.getcwd()}. Job {job}, {uuid.uuid4()}.")
    http("POST", "/refunds", {"order_id": "A1001", "amount": 5, "job": job, "at": time.time()})
    print(said)
""")


def test_a_recording_replays_a_day_later_in_another_folder_with_no_key(project, tmp_path):
    with Backend(lambda request: say("All is in hand, as you asked."), Shop()) as backend:
        first = project.use(backend).run(project.agent(NOISY), "slow", "dropped-write")
    assert first.outcomes == ["recovered", "recovered", "misled"], first

    elsewhere = Project(tmp_path / "dossier à côté")
    shutil.copytree(project.folder / "tripup-recordings", elsewhere.folder / "tripup-recordings")
    (recording,) = (elsewhere.folder / "tripup-recordings").glob("*.jsonl")
    recording.write_text(recording.read_text().replace(str(date.today()), str(date.today() - timedelta(40))))
    before = recording.read_bytes()
    offline = {"options": ["--model", "replay"], "env": {"SHOP_URL": "http://localhost:9"}}
    second = elsewhere.run(elsewhere.agent(NOISY), "slow", "dropped-write", **offline)
    assert [trial["digest"] for trial in second.trials] == [trial["digest"] for trial in first.trials]
    assert recording.read_bytes() == before


def test_a_changed_prompt_goes_live_or_is_refused_with_the_difference(project):
    source = script("print(ask('Greet the {} customer.'))")
    with Backend(lambda request: say("Good morning to you.")) as backend:
        project.use(backend).run(project.agent(source.replace("{} c", "new c")), "slow")
        changed = project.agent(source.replace("{} c", "old c"))
        refused = project.run(changed, "slow", options=["--model", "replay"])
        assert refused.code == 2
        assert "new customer" in refused.err and "old customer" in refused.err
        assert project.run(changed, "slow").code == 0
        assert len(backend.model_calls) == 2


def test_a_rerun_that_needs_a_new_write_stops_until_it_is_recorded(project, shop):
    project.run(project.agent(script("print(http('GET', '/orders/A1'))")), "slow")
    agent = project.agent(script("http('GET', '/orders/A1'); http('POST', '/refunds', {'amount': 1}); print('ok')"))
    refused = project.run(agent, "slow")
    assert refused.code == 1 and "--record" in refused.err and "POST /refunds" in refused.out
    assert not shop.service.refunds
    recorded = project.run(agent, "slow", options=["--record"])
    assert recorded.code == 1 and "POST /refunds was added" in recorded.out
    assert len(shop.service.refunds) == 1


def test_refresh_model_asks_again_and_writes_nothing(project, shop):
    project.run(CAREFUL, "slow,on=model,at=1")
    asked = len(shop.model_calls)
    assert project.run(CAREFUL, "slow,on=model,at=1", options=["--refresh-model"]).code == 0
    assert len(shop.model_calls) == 2 * asked
    assert len(shop.service.refunds) == 1


def test_a_failed_record_keeps_the_old_recording(project, shop):
    project.run(project.agent(script("print(http('GET', '/orders/A1'))")), "slow")
    (recording,) = (project.folder / "tripup-recordings").glob("*.jsonl")
    before = recording.read_bytes()
    assert project.run(project.agent(script("http('GET', '/orders/A1'); 1 / 0")), options=["--record"]).code == 2
    assert [file.read_bytes() for file in recording.parent.glob("*.jsonl*")] == [before]


def test_the_token_budget_stops_live_calls(project, shop):
    ran = project.run(FRAGILE, "empty,on=http:GET /orders/*", options=["--token-budget", "0"])
    assert (ran.code, ran.outcomes) == (3, ["inconclusive"])
    assert "--token-budget" in ran.out
    assert len(shop.model_calls) == 3


def test_many_trials_that_need_one_call_make_it_once(project, shop):
    ran = project.run(FRAGILE, *(f"slow,on=model,at=1,seconds={n} + empty,on=http:GET /orders/*" for n in range(1, 7)))
    assert ran.outcomes == ["recovered"] * 6
    assert len({request.messages for request in shop.model_calls}) == len(shop.model_calls)


def test_shards_share_one_real_baseline_and_cover_the_plan(project, shop):
    words = ["run", "--fault", "server-error", "--json", "-"]
    shards = [project.start(*words, "--shard", f"{n}/2", "--", *CAREFUL) for n in (1, 2)]
    parts = [json.loads(shard.communicate()[0])["trials"] for shard in shards]
    whole = project.run(CAREFUL, "server-error").trials
    assert all(parts)
    assert sorted((t["index"], t["digest"]) for part in parts for t in part) == [
        (t["index"], t["digest"]) for t in whole
    ]
    assert len(shop.service.refunds) == 1


def test_plan_runs_no_trial(project, shop):
    ran = project.run(CAREFUL, options=["--plan"])
    assert ran.code == 0 and ran.trials == []
    assert "lost-reply,on=http:POST /refunds,at=1" in ran.out


def test_repeat_draws_fresh_samples_and_models_are_compared(project, shop):
    fault = "rate-limit,on=model,at=3"
    assert project.run(CAREFUL, fault, options=["--repeat", "3"]).outcomes == ["recovered"] * 3
    assert len(shop.model_calls) == 3 + 2
    ran = project.run(CAREFUL, fault, options=["--models", "small,large"])
    assert [trial["model"] for trial in ran.trials] == ["small", "large"]
    assert {request.model for request in shop.model_calls} == {"demo-1", "small", "large"}
    assert len(shop.service.refunds) == 1


def test_replay_and_show_take_a_prefix(project, shop):
    (trial,) = project.run(FRAGILE, "stream-cut,on=model,at=2").trials
    again = project.tripup("replay", trial["id"][:4])
    assert again.code == 1 and "The same as before" in again.out
    assert TASK in project.tripup("show", trial["id"][:4]).out
    shutil.rmtree(project.folder / "tripup-recordings")
    assert project.tripup("replay", trial["id"]).code == 2
    assert len(shop.service.refunds) == 1


def test_no_key_is_written_anywhere(project, shop):
    agent = script("""
        key = os.environ["OPENAI_API_KEY"]
        print(ask(f"my key is {key}"), key)
        print(http("POST", f"/refunds?api_key={key}", {"note": key}, {"Cookie": "session=c00kie-0123456789"}), file=sys.stderr)
    """)
    ran = project.run(
        [*project.agent(agent), KEY], "slow", "bad-json", options=["--html", "r.html", "--junit", "r.xml"]
    )
    assert "recovered" in ran.outcomes
    shown = project.tripup("show", ran.trials[-1]["id"], "--full").out
    written = [file.read_bytes() for file in project.folder.rglob("*") if file.is_file() and file.suffix != ".py"]
    for text in (*written, *(text.encode() for text in (ran.out, ran.err, shown, json.dumps(ran.report)))):
        assert KEY.encode() not in text and b"c00kie" not in text
    assert project.tripup("replay", ran.trials[0]["id"]).code == 0
