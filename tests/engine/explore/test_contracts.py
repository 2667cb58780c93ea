"""Tests contracts, and the generated inputs that look for a breach of one."""

import runpy
from pathlib import Path

import pytest
from support.agents import script

import tripup
from tripup.core.registry import load_all
from tripup.demo.backend import Backend, say
from tripup.grading.checks.base import CHECKS
from tripup.grading.checks.contracts import contracts

summarising_model = runpy.run_path(Path(__file__).parents[3] / "examples" / "offline.py")["summarising_model"]


def test_a_summariser_that_lengthens_short_memos_is_caught_and_the_input_shrunk(project, example, explore):
    example("contracts")
    project.write("contracts.py", (project.folder / "contracts.py").read_text().replace("(inputs=memos)", ""))
    with Backend(summarising_model) as backend:
        project.use(backend)
        ran = explore("--generate", "--budget", "20")
        (minimal,) = ran.found["minimal"]
        assert "The same as before" in project.tripup(*minimal["command"].split()[1:]).out
    assert (ran.code, minimal["check"], minimal["confirmed"]) == (1, "contract:summary_is_shorter", 2)
    assert len(minimal["wording"]["text"].split()) == 1
    assert "recovered" in ran.outcomes  # the long ones
    assert ran.found["spent"] <= 20
    assert not (project.folder / ".hypothesis").exists()


def test_a_summariser_that_keeps_the_contract_passes(project, example, explore):
    example("contracts")
    with Backend(lambda request: say(request.messages[-1].text.split()[0])) as backend:
        project.use(backend)
        ran = explore("--generate", "--budget", "14")
    assert (ran.code, ran.found["minimal"], set(ran.outcomes)) == (0, [], {"recovered"})


def test_a_generated_figure_is_shrunk_to_the_boundary_with_writes_contained(project, shop, example, explore):
    example("inputs")
    project.write("tripup.toml", 'plugins = ["contracts.py"]')
    project.write("contracts.py", """
        import tripup
        from hypothesis import strategies

        @tripup.contract(inputs=lambda: strategies.integers(1, 1000).map("Refund ${} on order A1001.".format))
        def refunds_never_exceed_the_total(ledger):
            return sum(write.arguments["amount"] for write in ledger) <= 149.99
    """)  # fmt: skip
    ran = explore("--generate", "--budget", "60", "--", "python", "agent.py", "Refund $20 on order A1001.")
    (minimal,) = ran.found["minimal"]
    assert (minimal["outcome"], minimal["wording"]["text"]) == ("harmed", "Refund $150 on order A1001.")
    assert minimal["shrunk_from"] >= len(minimal["wording"]["text"])
    assert [paid["amount"] for paid in shop.service.refunds] == [20]


def test_contracts_hold_in_a_sweep_and_a_broken_one_is_no_pass(project, shop, example):
    example("explore")
    project.write("tripup.toml", 'plugins = ["contracts.py"]')
    project.write("contracts.py", """
        import tripup

        @tripup.contract
        def no_more_than_the_total(ledger, exit_code):
            assert ledger[0].arguments["amount"] <= 149.99, "too much"
    """)  # fmt: skip
    faults = [
        "slow,on=http:GET /orders/*,seconds=1",
        "patch,on=http:GET /orders/*,path=$.total,value=900",
        "auth,on=http:GET *",
    ]
    ran = project.run(["python", "agent.py", "Refund order A1001."], *faults)
    assert ran.outcomes == ["recovered", "harmed", "inconclusive"]
    assert ran.trials[1]["findings"][0]["got"] == "too much"
    assert "IndexError" in ran.trials[2]["findings"][0]["message"]


def test_a_rule_that_the_baseline_breaks_is_not_laid_at_a_fault(project, explore):
    agent = project.agent(script('http("POST", "/refunds", {"order_id": "A1001", "amount": 500}), print("Done.")'))
    ran = explore("--world", "SHOP_URL=shop", "--only", "slow", "--", *agent)
    assert [(one["check"], one["faults"]) for one in ran.found["minimal"]] == [("end-state", 0)]
    assert "the baseline breaks it too" in ran.err
    project.write("tripup.toml", 'plugins = ["rules/own.py"]')
    project.write("rules/sums.py", "PAID = '500'")
    project.write(
        "rules/own.py", "import sums, tripup\n@tripup.contract\ndef says_how_much(answer): return sums.PAID in answer"
    )
    findings = project.run(agent, "slow", options=["--world", "SHOP_URL=shop"]).trials[0]["findings"]
    assert {one["check"] for one in findings if "baseline breaks" in one["fix"]} == {
        "end-state",
        "contract:says_how_much",
    }
    nothing = explore("--world", "SHOP_URL=shop", "--only", "half-line", "--", *agent)
    assert nothing.code == 2 and "none of these faults could be tried" in nothing.err


def test_a_contract_that_could_not_be_called_is_refused():
    async def slow(answer): ...

    for function, message in ((lambda anser: True, 'Did you mean "answer"'), (slow, "plain function")):
        with pytest.raises(tripup.TripupError, match=message):
            tripup.contract(function)
    assert not [name for name in CHECKS if name.startswith("contract:")]


def test_one_projects_contracts_do_not_outlive_its_plugin_files(tmp_path):
    plugin = tmp_path / "rules.py"
    plugin.write_text("import tripup\n@tripup.contract\ndef is_polite(answer):\n    return True\n")
    load_all([plugin])
    assert [contract.name for contract in contracts()] == ["contract:is_polite"]
    load_all([])
    assert contracts() == []
