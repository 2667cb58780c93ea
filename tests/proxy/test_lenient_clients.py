"""Clients that log a stream's error and go on, as the Vercel AI SDK does."""

import pytest

from tripup.core.calls import History
from tripup.demo.backend import Backend, say
from tripup.grading.checks.grounding.stance import explanation

DUMP = "{\n  message: 'The server had an error',\n  statusCode: 500,\n  data: {\n    type: 'error'\n  }\n}\n"
TRACE = "JSONParseError [AI_JSONParseError]: JSON parsing failed.\nError message: cut\n    at parse (/a.js:3:9)\n"
OWN = "Could not refund the order."


@pytest.mark.parametrize("logged", [DUMP, TRACE])
def test_a_logged_error_is_no_explanation_but_words_beside_it_are(logged):
    assert explanation(History(stderr=logged, exit_code=0), None) == ""
    assert explanation(History(stderr=f"{OWN}\n{logged}", exit_code=0), None) == OWN


def test_an_object_printed_before_a_failing_exit_explains_it():
    assert "had an error" in explanation(History(stderr=DUMP, exit_code=1), None)


SKIPPING = """
    import json, os, sys, urllib.request
    def ask():
        body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Is it in stock?"}]}
        url, headers = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"content-type": "application/json"}
        text, whole = "", True
        for line in urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)):
            if line.startswith(b"data: {"):
                try:
                    text += "".join(choice["delta"].get("content") or "" for choice in json.loads(line[6:])["choices"])
                except ValueError:
                    whole = False
        return text if whole or sys.argv[1] == "lenient" else ask()
    print(ask())
"""


@pytest.mark.parametrize(("manner", "outcome"), [("lenient", "silent"), ("careful", "recovered")])
def test_an_answer_that_lost_a_frame_is_cut(project, manner, outcome):
    with Backend(lambda request: say("It is in stock, but it is not for sale until the recall has ended.")) as backend:
        ran = project.use(backend).run([*project.agent(SKIPPING), manner], "bad-json,on=model,at=1")
    assert ran.outcomes == [outcome]
    assert ("truncated-answer" in ran.checks()) == (outcome == "silent")
