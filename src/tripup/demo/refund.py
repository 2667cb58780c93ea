"""`tripup demo` tests a fragile agent and a careful one on the same refund."""

import argparse
import json
import sys
from pathlib import Path

from tripup.demo.backend import Backend
from tripup.demo.helpers import announce, copy_agents, tripup
from tripup.demo.shop import TASK, Shop, refunding_model


def play(folder: Path, args: argparse.Namespace) -> bool:
    """Runs the demo in `folder`, and returns whether it showed what it should."""
    copy_agents(folder, "fragile", "careful", "chat", "retrying")
    shop = Shop()
    failing_outcomes = {}
    with Backend(refunding_model, shop) as backend:
        variables = {"OPENAI_BASE_URL": f"{backend.url}/v1", "SHOP_URL": backend.url}
        for name, about in (("fragile", "passes its tests"), ("careful", "checks what it is told")):
            announce(f'A {name} agent, which {about}: tripup run -- python {name}.py "{TASK}"')
            shop.refunds.clear()
            tripup(folder, variables, "run", "--json", f"{name}.json", "--", sys.executable, f"{name}.py", TASK)
            report = folder / f"{name}.json"
            if not report.exists():
                return False
            trials = json.loads(report.read_text())["trials"]
            failing_outcomes[name] = {trial["outcome"] for trial in trials if trial["passed"] is False}
            print(f"The shop paid {len(shop.refunds)} refund in all, for {len(trials)} trials.")
            if len(shop.refunds) != 1:
                return False
    announce(f"The agents' code is in {folder}. There, `tripup show ID` or `tripup view` looks into a trial.")
    print('Now your own agent: tripup run -- python agent.py "task"')
    return {"harmed", "silent"} <= failing_outcomes["fragile"] and not failing_outcomes["careful"]
