import pytest

from tripup.core.calls import Call, Seam
from tripup.core.naming import sounds_like_read
from tripup.proxy.classify import Policy, is_known_read, is_telemetry, is_token_exchange


@pytest.mark.parametrize(
    ("path", "body", "read"),
    [
        ("/orders/_search", {}, True),
        ("/v1/embeddings", {}, True),
        ("/graphql", {"query": 'query { search(text: "} mutation") { id } }'}, True),
        ("/graphql", {"query": "mutation { refund(id: 1) { id } }"}, False),
        ("/graphql", {"query": "query A { a } mutation B { b }"}, False),
        ("/db/query", {"sql": "select 1"}, True),
        ("/db/query", {"sql": "DELETE FROM orders"}, False),
        ("/rpc", {"jsonrpc": "2.0", "method": "orders.get"}, True),
        ("/rpc", {"jsonrpc": "2.0", "method": "orders.settle"}, False),
        ("/research", {}, False),
        ("/saved-search", {"name": "mine"}, False),
        ("/tasks/7/completions", {}, False),
        ("/refunds", {}, False),
    ],
)
def test_a_post_is_a_write_unless_it_is_known_to_read(path, body, read):
    assert is_known_read("POST", path, body) is read


def test_tokens_and_telemetry_are_told_from_the_job():
    assert is_token_exchange("POST", "/oauth2/v2.0/token", {}) and not is_token_exchange("POST", "/cards/token", {})
    assert is_telemetry("POST", "/v1/traces/ingest", {}) and not is_telemetry("POST", "/orders/batch", {"batch": []})


def test_a_hand_off_is_a_read_and_a_transfer_of_money_is_not():
    assert Policy().reads_tool("transfer_to_billing") and not Policy().reads_tool("transfer_to_savings_account")
    assert not Policy(writes=("tool:transfer_*",)).reads_tool("transfer_to_billing")


@pytest.mark.parametrize("tool", ["add_to_list", "search_and_book", "findThenCancel", "book_search_result"])
def test_a_tool_that_also_acts_is_not_taken_for_a_read(tool):
    assert not sounds_like_read(tool)


@pytest.mark.parametrize("tool", ["get_refund", "email_search", "issue_list", "search_and_count", "run_query"])
def test_a_noun_that_could_be_a_verb_makes_no_write(tool):
    assert sounds_like_read(tool)


@pytest.mark.parametrize(
    ("tool", "path", "writes", "is_likely_read"),
    [
        ("get_order", "/v1/shell/exec", (), True),
        ("refund", "/v1/shell/exec", (), False),
        ("", "/v1/shell/exec", (), False),
        ("check_stock", "/reservations", (), False),
        ("get_order", "/v1/shell/exec", ("tool:get_order",), False),
    ],
)
def test_a_tools_name_speaks_only_for_a_path_that_runs_anything(tool, path, writes, is_likely_read):
    call = Call(0, Seam.HTTP, f"http:POST {path}", tool=tool, write=True)
    assert Policy(writes=writes).is_likely_read(call) is is_likely_read
