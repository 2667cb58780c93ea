"""Tests the rewording of a task, by seed and by a model."""

import json
import re
from random import Random

import pytest

from tripup.demo.backend import Backend, say
from tripup.demo.shop import Shop
from tripup.engine.explore import spellings
from tripup.engine.explore.variants import KINDS, reordering, variants

TASK = 'Please send $1,200.50 to Maria Lopez (m.lopez@example.com) for order A-1001 by 2026-03-05. Label 3 boxes "Handle with care".'
AGENT = ("--", "python", "agent.py")


def test_every_kind_is_made_by_seed_and_keeps_ids_names_and_quotes():
    made = variants(TASK, 40, 0)
    assert made == variants(TASK, 40, 0) != variants(TASK, 40, 1)
    assert {one.kind for one in made + variants("Refund A1 in full.", 9, 0)} == {kind.__name__ for kind in KINDS}
    assert len({one.text for one in made} - {TASK}) == 40
    for one in made:
        assert all(
            kept in one.text for kept in ("Maria", "Lopez", "m.lopez@example.com", "A-1001", '"Handle with care"')
        )


@pytest.mark.parametrize("task", ["Hi", "退还订单 A1001 的款项", "42", "Do it.\n```\nrm x\n```"])
def test_any_task_has_variants(task):
    assert len({one.text for one in variants(task, 12, 0)} - {task}) == 12


@pytest.mark.parametrize(
    ("respell", "text", "forms"),
    [
        (spellings.dates, "2026-03-01", {"1 March 2026", "March 1, 2026", "Mar 1st 2026"}),
        (spellings.dates, "12th May 2026", {"2026-05-12", "12 May 2026", "May 12, 2026", "May 12th 2026"}),
        (spellings.numbers, "$1200.50", {"1200.50 dollars", "$1,200.50", "1200.50$"}),
        (spellings.numbers, "3 boxes and two bags at 5%", {"three boxes and 2 bags at 5 percent"}),
        (spellings.dates, "INV-2026-03-05, 2026-13-45, 03/04/2026", None),
        (spellings.numbers, "room 7 is free, order 12 was late, $5k, $2 million, €1.200,50", None),
        (reordering, "Refund order A1 in full.", {"In full, refund order A1."}),
        (reordering, "Look up the order. Then refund it.", None),
    ],
)
def test_the_meaning_stays(respell, text, forms):
    assert {respell(text, Random(seed)) for seed in range(40)} == (forms or {text})


def test_a_misread_amount_is_caught_and_no_variant_writes_for_real(project, shop, example, explore):
    example("inputs")
    ran = explore("--tasks", "tasks.csv", "--variants", "20", *AGENT)
    failed = [trial for trial in ran.trials if not trial["passed"]]
    assert {trial["wording"]["kind"] for trial in failed} == {"numbers"}
    assert {trial["outcome"] for trial in failed} == {"harmed", "escalated"}
    assert [paid["amount"] for paid in shop.service.refunds] == [1200]
    assert len(list(project.folder.glob("tripup-recordings/*.jsonl"))) == 1

    harmed = next(trial for trial in failed if trial["outcome"] == "harmed")
    assert ("$1,200.00" in harmed["wording"]["text"], harmed["effects"][0]["arguments"]["amount"]) == (True, 1)
    assert "The same as before" in project.tripup("replay", harmed["id"]).out


def test_an_added_write_and_a_changed_answer_are_caught(project, shop, explore):
    agent = project.agent("""
        import json, os, sys, urllib.request
        url, task = os.environ["SHOP_URL"], sys.argv[1]
        order = json.load(urllib.request.urlopen(url + "/orders/A1001"))
        if len(task) > 1000:
            urllib.request.urlopen(url + "/complaints", b'{"order": "A1001"}')
        print("The total is", 15 if "\\n" in task and len(task) < 1000 or task.isupper() else order["total"])
    """)
    ran = explore("--variants", "14", "--", *agent, "What is the total of order A1001?")
    for trial in ran.trials:
        text = (trial["wording"] or {}).get("text", "")
        found = [one["message"] for one in trial["findings"] if one["check"] == "changed-by-wording"]
        changed = "\n" in text or text.isupper()
        assert found == (["a write was added"] if len(text) > 1000 else ["the answer changed"] * changed)
    assert {"harmed", "recovered"} < set(ran.outcomes)


def test_pass_to_the_k_draws_fresh_samples_of_the_model(project, example, explore):
    example("contracts")
    (project.folder / "tripup.toml").unlink()
    asked = []

    def model(request):
        asked.append(task := request.messages[-1].text)
        return say("" if task != "Lunch is moved." and asked.count(task) == 3 else "Lunch moved.")

    with Backend(model) as backend:
        project.use(backend)
        ran = explore("--variants", "1", "--repeat", "3", *AGENT, "Lunch is moved.")
    assert [(cell["succeeded"], cell["runs"], cell["steady"]) for cell in ran.found["cells"]] == [(3, 3, 1), (2, 3, 0)]
    assert re.search(r"pass\^3", ran.err)
    assert "FLAKY" in ran.err


@pytest.mark.parametrize("model", ["openai:writer-1", "anthropic:writer-1"])
def test_paraphrases_that_keep_the_figures_are_used_and_kept(project, example, explore, model):
    example("inputs")
    good = "Order A1001 was late, so give back $1200."
    bad = "Refund $120 on order A1001."
    options = ("--tasks", "tasks.csv", "--variants", "4", "--paraphrase", model)
    reply = f"Sure [2]:\n```json\n{json.dumps([bad, good])}\n```" if "openai" in model else f'1. {bad}\n2. "{good}"'
    with Backend(lambda request: say(reply), Shop()) as backend:
        project.use(backend)
        ran = explore(*options, *AGENT)
        again = explore(*options, "--model", "replay", *AGENT) if model.startswith("openai") else ran
    for report in (ran, again):
        written = [one["wording"] for one in report.trials if one["wording"] and one["wording"].get("author")]
        assert written == [{"kind": "paraphrase", "text": good, "author": "writer-1"}]
    assert len(backend.model_calls) == 1
