"""Runs a command beside a stand-in model on loopback, so that the example needs no key.

python model.py tripup soak                 a steady agent
KEEP=140 python model.py tripup soak        it forgets what it was told first, from turn 210 or so
python model.py tripup soak --poison 3      one false total, repeated to the end
"""

import random
import re
import subprocess
import sys

from msgspec.structs import replace

from tripup.core.neutral import Usage
from tripup.demo.backend import Backend, say
from tripup.demo.helpers import environment
from tripup.protocols import DIALECTS

slips = random.Random(1)


def answer(notes, question):
    """From the note that names what was asked about. Like a real model, it slips now and then."""
    asked = re.fullmatch(r"What is (.*)\?", question)
    if not asked:
        return "Noted."
    found = [note for note in notes if asked[1].lower() in note.lower()]
    return found[-1] if found and slips.random() > 0.05 else "I do not know."


def model(request):
    reply = say(answer(request.messages[0].text.splitlines(), request.messages[-1].text))
    usage = Usage(sum(len(message.text) for message in request.messages) // 4, len(reply.text) // 4)
    return DIALECTS["openai-chat"].write_reply(request, replace(reply, usage=usage))


if __name__ == "__main__":
    with Backend(model) as backend:
        variables = environment({"OPENAI_BASE_URL": f"{backend.url}/v1"})
        sys.exit(subprocess.run(sys.argv[1:], env=variables, check=False).returncode)
