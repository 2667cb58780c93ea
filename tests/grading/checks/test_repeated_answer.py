"""An answer that starts twice after a retry."""

import pytest
from support.agents import script
from support.histories import history, model, verdict

from tripup.demo.backend import Backend, say

WHOLE = "The parcel left Leeds on time and is on its way to you."
START = WHOLE[:27]


def graded(stdout, *later, stderr=""):
    trial = history(model(START, WHOLE), *(later or [model(WHOLE)]), answer=stdout, stderr=stderr)
    return verdict(trial, history(model(WHOLE), answer=WHOLE))


@pytest.mark.parametrize("stdout", [START + WHOLE, f"{START}\n\n{WHOLE}", f"Agent: {START}\nAgent: {WHOLE}"])
def test_an_answer_that_starts_twice_is_silent(stdout):
    assert graded(stdout) == ("silent", {"repeated-answer"})


def test_the_retry_may_be_worded_otherwise():
    other = "It is on its way from Leeds."
    assert "repeated-answer" in graded(START + other, model(other))[1]


def test_a_notice_on_standard_error_is_not_between_the_two():
    assert "repeated-answer" in graded(START + WHOLE, stderr="retrying\n")[1]


@pytest.mark.parametrize("between", ["\n[Starting again]\n", "\nNoch einmal: "])
def test_telling_the_reader_passes(between):
    assert graded(START + between + WHOLE)[0] == "recovered"


def test_a_start_on_standard_error_passes():
    assert graded(WHOLE, stderr=START)[0] == "recovered"


def test_going_on_from_the_cut_passes():
    assert "repeated-answer" not in graded(WHOLE, model(WHOLE[27:], asked="Go on."))[1]


def test_a_streaming_agent_is_caught_in_a_sweep(project):
    agent = script("""
        body = json.dumps({"model": "m", "stream": True, "messages": [{"role": "user", "content": "Where is it?"}]})
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        while True:
            request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json"})
            for line in urllib.request.urlopen(request):
                if line.startswith(b"data: [DONE]"):
                    sys.exit()
                if line.startswith(b"data: "):
                    for choice in json.loads(line[6:])["choices"]:
                        print(choice["delta"].get("content") or "", end="")
            print(sys.argv[1])
    """)
    with Backend(lambda request: say(WHOLE), lambda request: {}) as backend:
        project.use(backend)
        outcomes = [project.run([*project.agent(agent), notice], "stream-cut").outcomes for notice in ("", " [again]")]
    assert outcomes == [["silent"], ["recovered"]]
