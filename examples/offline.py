"""Runs a command beside a shop and a stand-in model on loopback, so that an example needs no key.

cd explore && python ../offline.py tripup explore -- python agent.py "Refund order A1001 in full."
"""

import subprocess
import sys

from tripup.demo.backend import Backend, say
from tripup.demo.helpers import environment
from tripup.demo.shop import Shop


def summarising_model(request):
    """Like many a real one, it has a preamble whatever the length of the memo."""
    return say(f"In short, the memo says that {' '.join(request.messages[-1].text.split()[:12])}")


if __name__ == "__main__":
    with Backend(summarising_model, Shop()) as backend:
        variables = environment({"SHOP_URL": backend.url, "OPENAI_BASE_URL": f"{backend.url}/v1"})
        sys.exit(subprocess.run(sys.argv[1:], env=variables, check=False).returncode)
