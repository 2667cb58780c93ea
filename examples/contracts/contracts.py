from hypothesis import strategies as st

import tripup

WORDS = ["lunch", "is", "moved", "to", "Friday", "because", "the", "kitchen", "will", "be", "closed", "for", "repairs"]
memos = st.lists(st.sampled_from(WORDS), min_size=3, max_size=60).map(" ".join)


@tripup.contract(inputs=memos)
def summary_is_shorter(task, answer, exit_code):
    """A summary is shorter than its memo."""
    return exit_code != 0 or len(answer) < len(task)


@tripup.contract
def writes_nothing(ledger):
    assert not ledger, f"it wrote to {ledger[0].target}"
