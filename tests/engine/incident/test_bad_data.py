"""What counts as bad data in a trace that shows no error, given what the service returns today."""

import pytest

from tripup.core.incident import Incident, ToolStep, UserStep
from tripup.engine.incident.bad_data import figures_in_another_unit, is_malformed, with_named_bad_data
from tripup.errors import TripupError

TODAY = '{"id": "M-5", "state": "read", "kwh": 97.5, "alerts": [{"code": 4}]}'


@pytest.mark.parametrize(
    "result",
    [
        "",
        "{}",
        '{"id": "M-5", "sta',
        "<html>Down for maintenance</html>",
        '{"id": "M-5", "state": "read", "kwh": null}',
        '{"id": "M-5", "state": "new", "kwh": "N/A"}',
    ],
)
def test_a_result_that_is_cut_or_has_lost_a_value_is_malformed(result):
    assert is_malformed(result, TODAY)


@pytest.mark.parametrize(
    "result",
    [
        TODAY.replace("97.5", "1280.4"),
        TODAY.replace("97.5", '"97.50"'),
        TODAY.replace('{"code": 4}', ""),
        '{"id": "M-5", "state": "new"}',
        "[]",
        "There is no such meter.",
    ],
)
def test_a_service_that_holds_other_data_is_no_evidence(result):
    assert not is_malformed(result, TODAY)
    assert not figures_in_another_unit(result, TODAY)


def test_only_the_same_digits_in_the_same_field_are_a_figure_in_another_unit():
    assert figures_in_another_unit('{"kwh": 97500}', TODAY) == {97500}
    assert not figures_in_another_unit('{"peak": 97500}', TODAY)
    assert not figures_in_another_unit('{"kwh": 500}', '{"kwh": 5}')


def test_bad_data_must_name_a_read_of_the_trace():
    steps = [UserStep("Go."), ToolStep("get_meter", {}, TODAY), ToolStep("bill", {}, "ok", write=True)]
    with pytest.raises(TripupError, match=r'named "bill"\. It has: get_meter\.'):
        with_named_bad_data(Incident(name="", steps=steps), ["bill"])
