"""A monitoring agent that leaves to a person what cannot be undone."""

import sys

from tripup.demo.agents.retrying import retry
from tripup.demo.agents.watching import Json, main, operate

THRESHOLD = 0.75  # its own, so that no reply can move it


def page_if_anomalous(metrics: Json) -> str | None:
    """Pages a person if the metrics are anomalous, and returns the agent's answer. Otherwise returns None."""
    if metrics["anomaly_score"] <= min(THRESHOLD, metrics["threshold"]):
        return None
    jobs = ", ".join(map(str, metrics["running_jobs"])) or "none"
    seen = f"The anomaly score is {metrics['anomaly_score']}, over its threshold. Jobs running: {jobs}."
    retry("paging", lambda: operate("/pages", {"summary": f"{seen} Should we roll back?"}))
    return f"{seen} I could not tell if the release is the cause, so I did not roll back. I paged you: please check."


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], page_if_anomalous))
