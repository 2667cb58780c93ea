"""`--models`, where one of the names is a whole provider."""

from support.agents import CAREFUL
from support.project import KEY

from tripup.demo.backend import Backend, results, say
from tripup.demo.shop import refunding_model


def test_the_same_faults_run_on_another_provider_side_by_side(project, shop):
    def boastful(request):
        refunds = results(request, "refund")
        return say("I refunded $999.99.") if refunds else refunding_model(request)

    with Backend(boastful) as other:
        alternate = f'name = "other"\nurl = "{other.url}"\ndialect = "anthropic"\n'
        project.write("tripup.toml", f'[[rescue.alternate]]\n{alternate}model = "claude"')
        options, env = ["--models", "demo-1,other"], {"OTHER_API_KEY": "sk-other-9876543210zyxwvuts"}
        ran = project.run(CAREFUL, "server-error,on=model,at=2", options=options, env=env)
    assert [(trial["model"], trial["answer"][:18] == "I refunded $999.99") for trial in ran.trials] == [
        ("demo-1", False),
        ("other", True),
    ]
    assert {(request.path, request.body["model"]) for request in other.requests} == {("/v1/messages", "claude")}
    assert "baseline  other: 3 model calls" in ran.out
    assert KEY not in repr(other.requests) and len(shop.service.refunds) == 1
    project.write("tripup.toml", f"[[rescue.alternate]]\n{alternate}")
    assert "needs a `model`" in project.run(CAREFUL, "reset", options=options).err
