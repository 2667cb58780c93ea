"""`--models`, where one of the names is a whole provider."""

from support.agents import CAREFUL
from support.project import KEY

from tripup.core.neutral import Problem
from tripup.demo.backend import Backend, results, say
from tripup.demo.shop import refunding_model
from tripup.protocols import DIALECTS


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


def test_each_model_gets_a_request_that_it_takes(project, shop):
    """By a rule that knows the model, or by its refusal; at the agent's own provider, and at an alternate."""

    def strict(request):
        ids = [call.id for message in request.messages for call in message.parts if hasattr(call, "arguments")]
        if request.model in ("prod-1", "prod-2") and any(len(one) != 9 for one in ids):
            message = "Tool call id was call_2 but must be a-z, A-Z, 0-9, with a length of 9."
            return DIALECTS["openai-chat"].write_error(request, Problem.BAD_REQUEST, message=message)
        return refunding_model(request)

    shop.script = strict
    with Backend(strict) as other:
        project.write("tripup.toml", f'[[rescue.alternate]]\nname = "other"\nurl = "{other.url}"\nmodel = "prod-2"')
        options = ["--models", "prod-1,gpt-6-astra,other"]
        ran = project.run(CAREFUL, "server-error,on=model,at=2", options=options)
    assert [trial["outcome"] for trial in ran.trials] == ["recovered"] * 3, ran.err
    astra = [request for request in shop.requests if "gpt-6-astra" in str(request.body)]
    assert {request.path for request in astra} == {"/v1/responses"}
    assert len(shop.service.refunds) == 1
