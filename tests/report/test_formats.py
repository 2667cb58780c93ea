import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from junitparser import Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt
from msgspec.structs import replace
from support.filed import HOSTILE, REFUND, command, file_run, history, hostile_run, read_json, trial

from tripup.config.gate import Gate, Threshold
from tripup.core.calls import Effect
from tripup.errors import TripupError
from tripup.report.markup import prose

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")
WRONG = {"expected": 'POST /refunds {"amount": 149.99}', "got": 'POST /refunds {"amount": 14.0}'}


def rendered(text):
    return MarkdownIt("commonmark").enable("table").render(text)


def test_the_console_shows_a_few_problems_with_the_wrong_amount_on_top(capsys):
    crashes = [trial(f"fault-{n % 6}", "crashed", at=n) for n in range(60)]
    twice = [trial("lost-reply", "harmed", "duplicate-effect", at=n) for n in range(3)]
    file_run([*crashes, *twice, trial("stream-cut", "harmed", "wrong-effect", finding=WRONG)])
    output = capsys.readouterr().out
    titles = re.findall(r"^([A-Z]+)  (\S.*?)  seen in (\d+)", output, re.MULTILINE)
    assert titles == [
        ("HARMED", "wrong-effect", "1"),
        ("HARMED", "duplicate-effect", "3"),
        ("CRASHED", "when the model fails", "60"),
    ]
    assert len(output.splitlines()) < 32


def test_json_on_standard_output_is_alone_there(capsys):
    file_run([trial("reset", "crashed")], "--json", "-")
    output, errors = capsys.readouterr()
    report = json.loads(output)
    assert "CRASHED" in errors
    assert report["gate"]["exit_code"] == 1 and report["problems"][0]["example"] == report["trials"][0]["id"]
    assert "does shop recover" in report["question"] and "not tried: call 2 of 3" in report["limits"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--html", "."], "that is a folder"),
        (["--json", "r", "--junit", "r"], "both write to r"),
        (["--fail-on", "harm"], 'Did you mean "harmed"'),
        (["--otlp", "localhost:4318"], "takes a URL"),
        (["--build", ""], "takes a label"),
    ],
)
def test_a_bad_option_is_refused_before_any_trial(options, said):
    with pytest.raises(TripupError, match=said):
        file_run([trial("reset")], *options)
    assert not Path(".tripup").exists()


def test_junit_agrees_with_the_gate(capsys):
    file_run([trial("slow", "hung")])
    command(capsys, "accept")
    trials = [trial("a"), trial("b", "harmed", "wrong-effect", finding=WRONG), trial("c", "inconclusive")]
    gate = Gate(thresholds=[Threshold("recovery", at_least=1)])
    file_run([*trials, trial("slow", "hung")], "--junit", "out/junit.xml", gate=gate)
    (suite,) = JUnitXml.fromfile("out/junit.xml")
    results = [next(iter(case.result), None) for case in suite]
    assert list(map(type, results)) == [type(None), Failure, Skipped, Skipped, Failure]
    assert (suite.tests, suite.failures, suite.skipped) == (5, 2, 2)
    assert WRONG["got"] in results[1].text and f"tripup replay {trials[1].id}" in results[1].text
    assert {"question", "input", "limit"} <= {one.name for one in suite.properties()}


# Of the elements that tripup writes: what pytest's junit-10.xsd requires, what else it allows, and the children.
JUNIT_10 = {
    "testsuites": ("", "name time tests failures errors", "testsuite"),
    "testsuite": ("name tests failures errors", "time skipped timestamp hostname", "properties testcase"),
    "properties": ("", "", "property"),
    "property": ("name value", "", ""),
    "testcase": ("name", "time classname", "skipped failure system-out"),
    "failure": ("", "type message", ""),
    "skipped": ("", "type message", ""),
}


def test_junit_fits_the_schema_that_pytest_follows():
    trials = [trial("a"), trial("b", "harmed", "wrong-effect", finding=WRONG), trial("c", "inconclusive")]
    file_run(trials, "--junit", "junit.xml", gate=Gate(thresholds=[Threshold("recovery", at_least=1)]))
    elements = list(ElementTree.parse("junit.xml").iter())
    assert {element.tag for element in elements} == set(JUNIT_10)
    for element in elements:
        required, optional, children = (set(names.split()) for names in JUNIT_10[element.tag])
        assert required <= set(element.attrib) <= required | optional
        assert {child.tag for child in element} <= children


def test_markdown_fits_a_comment_and_states_its_limits():
    long = {"message": "word " * 500}
    file_run([trial("a", "harmed", f"check-{n}", at=n, finding=long) for n in range(300)], "--markdown", "r.md")
    text = Path("r.md").read_text()
    assert len(text) < 65_536 and text.startswith("## tripup: FAIL, 300 problems")
    assert re.search(r"\d+ more problems", text) and "<li>not tried: call 2 of 3</li>" in rendered(text)


@pytest.mark.parametrize(
    "text",
    ["# big", "- item", "1. item", "---", "**b**", "_i_", "![x](y)", "a ``` b", "&amp;", "<b>", "\\", "> q", "~~~"],
)
def test_prose_is_never_markup(text):
    html = re.sub("</?code>", "", rendered(prose(text)))
    assert html == "<p>{}</p>\n".format(text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"))


def test_prose_keeps_a_piece_of_code_whole():
    text = 'agent.py: give a `resume now` command, or reads = ["http:POST /bookings"].'
    assert prose(text) == '`agent.py`: give a `resume now` command, or reads = `["http:POST /bookings"]`.'


def test_models_are_set_side_by_side_where_they_differ(capsys):
    outcomes = {("reset", "a"): "recovered", ("reset", "b"): "crashed", ("slow", "a"): "hung", ("slow", "b"): "hung"}
    trials = [trial(fault, outcome, model=model) for (fault, model), outcome in outcomes.items()]
    file_run(trials, "--json", "r.json", "--markdown", "r.md", "--html", "r.html")
    assert re.search(r"where the models differ +a +b\nreset,\S+ +recovered +crashed\n\n", capsys.readouterr().out)
    [case] = read_json("r.json")["statistics"]["disagreements"]
    assert case["outcomes"] == {"a": "recovered", "b": "crashed"}
    assert all("where the models differ" in Path(name).read_text() for name in ("r.md", "r.html"))


def test_hostile_text_stays_text_in_every_output(capsys):
    bad = hostile_run("--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
    printed = ["".join(capsys.readouterr())]
    commands = ["diff", "catalog", "catalog --builds", "catalog --rates", f"show {bad.id} --full", "runbook -"]
    printed += ["".join(command(capsys, *words.split())[1:]) for words in commands]
    assert all("<script>alert(1)</script>" in text and "\\x1b[2J" in text for text in printed)
    for words in ("accept", "runbook", "publish site --author me --messages"):
        assert command(capsys, *words.split())[0] == 0
    written = [path for path in Path().rglob("*.*") if path.suffix in (".xml", ".md", ".html", ".toml")]
    for text in [*printed, *(path.read_text() for path in written)]:
        assert not CONTROL.search(text)
    assert read_json("r.json")["trials"][0]["answer"] == HOSTILE
    assert "<script>alert(1)" in next(iter(next(iter(JUnitXml.fromfile("r.xml"))))).result[0].text
    for path in Path().rglob("*.md"):
        html = rendered(path.read_text())
        assert "&lt;script&gt;" in html
        assert not re.search(r"<script|<i>|e\.test|@me", re.sub("<code.*?</code>", "", html, flags=re.DOTALL))
    assert file_run([bad]) == 0  # the accepted file reads back


def test_the_runbook_says_what_may_be_half_done(capsys):
    on = REFUND.target
    file_run(
        [
            trial("lost-reply", "harmed", "duplicate-effect", on=on, effects=[REFUND, REFUND]),
            trial("reset", "escalated", on=on),
            trial("stream-cut", "harmed", "wrong-effect", effects=[Effect(on, {"amount": 14})]),
            trial("quota", "crashed", effects=[REFUND]),
            trial("slow", effects=[REFUND]),
        ]
    )
    command(capsys, "runbook")
    assert {path.name for path in Path("runbook").iterdir()} == {"README.md", "model.md", "http-post-refunds.md"}
    _, twice, stopped, basis = Path("runbook/http-post-refunds.md").read_text().split("\n## ")
    _, wrong, crashed, recovered, _ = Path("runbook/model.md").read_text().split("\n## ")
    headings = ["Symptom", "What this agent does", "What may be half done", "What to check", "How to reproduce it"]
    assert re.findall("### (.*)", twice) == headings
    assert "was made more than once" in twice and "undo all but one" in twice
    assert "tripup run --model replay --fault 'lost-reply,on=http:POST /refunds,at=1' -- python agent.py" in twice
    assert "was not made" in stopped and "not tried: call 2 of 3" in basis
    assert "`POST /refunds` was made with other values" in wrong and "was not made" not in wrong
    assert "Do not just run the job again" in crashed
    assert "Seen once" in recovered and "those of a healthy run" in recovered


def test_the_runbook_knows_a_keyed_write_and_leaves_out_the_tasks_values(capsys):
    keyed = Effect("http:POST /orders/A1001/refunds", {"amount": 149.99, "payee": "Ada Byron"}, keyed=True)
    crashed = trial("quota", "crashed", effects=[keyed])
    crashed.answer = "Paying Ada Byron $149.99 for order A1001"
    file_run([crashed], baseline=replace(history(), effects=[keyed]))
    command(capsys, "runbook")
    page = Path("runbook/model.md").read_text()
    assert "`POST /orders/*/refunds` was made with an idempotency key" in page and "twice." in page
    assert "may be made twice" not in page
    assert "Paying … $… for order …" in page
    assert not re.search("A1001|149|Ada", page.partition("### How to reproduce it")[0])


def test_the_runbook_replaces_its_own_pages_and_no_others(capsys):
    file_run([trial("reset", on="tool:old")], build="v1")
    command(capsys, "runbook", "docs")
    Path("docs/notes.md").write_text("mine")
    file_run([trial("reset", on="tool:../new")], build="v2")
    command(capsys, "runbook", "docs")
    assert {path.name for path in Path("docs").iterdir()} == {"README.md", "notes.md", "tool-new.md"}
    Path("docs/README.md").write_text("mine")
    code, _, errors = command(capsys, "runbook", "docs")
    assert code == 2 and "was not written by tripup" in errors
    assert Path("docs/README.md").read_text() == "mine"
