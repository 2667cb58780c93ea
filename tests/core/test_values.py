"""Parsing JSON that other programs wrote."""

import pytest

from tripup.core.values import parse_json


@pytest.mark.parametrize("half", [r"\ud83d", r"\uD83D", r"\uDE00"])
def test_a_lone_surrogate_is_replaced_in_either_case(half):
    text = rf'["cut {half}", "whole \uD83D\uDE00"]'
    expected = ["cut \ufffd", "whole \U0001f600"]
    assert parse_json(text) == expected
    assert parse_json(text.encode()) == expected
