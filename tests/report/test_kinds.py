"""A soak and a real job are each filed as one trial, and neither is a case of a sweep."""

from pathlib import Path

from support.filed import command, file_run, trial

from tripup.report import accepted


def accepted_ids():
    return {id for id, _ in accepted.load(Path("tripup-accepted.toml"))}


def test_accept_takes_the_last_sweep_and_a_soak_only_by_name(capsys):
    case, soak, job = (
        trial("reset", "crashed"),
        trial("stale", "silent", kind="soak"),
        trial("auth", "crashed", kind="rescue"),
    )
    for number, one in enumerate((case, soak, job)):
        file_run([one], run=f"r{number}")
    assert command(capsys, "accept")[0] == 0
    assert accepted_ids() == {case.id}
    assert command(capsys, "accept", job.id)[0] == 2
    command(capsys, "accept", soak.id)
    assert accepted_ids() == {case.id, soak.id}
    command(capsys, "accept", "--build", "v1", "--fresh")
    assert accepted_ids() == {case.id, soak.id}


def test_no_report_offers_to_replay_a_soak(capsys):
    files = ["--html", "r.html", "--junit", "r.xml", "--markdown", "r.md"]
    file_run([trial("stale", "silent", kind="soak")], *files)
    texts = [capsys.readouterr().out, *(Path(name).read_text() for name in files[1::2])]
    for text in [*texts, command(capsys, "runbook", "-")[1]]:
        assert "tripup show " in text
        assert "tripup replay" not in text


def test_a_real_job_that_was_stopped_is_no_pass(capsys):
    stopped = trial("quota", "escalated", "rescue", finding={"message": "the switch was denied"}, kind="rescue")
    assert file_run([stopped], "--html", "r.html") == 3
    page = Path("r.html").read_text()
    assert "The job is not done: the switch was denied" in page and "This was a real job" in page
    assert 'id="heat-map"' not in page and 'id="rates"' not in page


def test_a_real_job_that_failed_is_no_regression(capsys):
    file_run([trial("reset")], build="a")
    file_run([trial("reset")], build="b")
    file_run([trial("auth", "crashed", kind="rescue")], build="b")
    assert command(capsys, "diff", "a", "b")[0] == 0
