"""Sizes, bytes and names that nobody planned for."""

import threading

from support.agents import script
from support.project import Project

from tripup.core.neutral import RawResponse
from tripup.demo.backend import Backend, say

MIB = 1 << 20


def test_two_hundred_streams_are_open_at_once(project):
    everyone = threading.Barrier(200, timeout=120)

    def model(request):
        everyone.wait()
        return say("Echo: " + request.messages[-1].text)

    agent = script("""
        from concurrent.futures import ThreadPoolExecutor
        def is_whole(number):
            body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": f"part {number}"}]}
            with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode()) as reply:
                return b"[DONE]" in reply.read()
        with ThreadPoolExecutor(200) as pool:
            cut = [number for number, whole in enumerate(pool.map(is_whole, range(200))) if not whole]
        sys.exit(f"I could not finish, since {len(cut)} stream was cut." if cut else 0)
    """)
    with Backend(model) as backend:
        ran = project.use(backend).run(project.agent(agent), "stream-cut,at=150")
    assert ran.outcomes == ["escalated"] and ran.trials[0]["faults"][0]["fired"] == 1
    assert len(backend.model_calls) == 200


def test_odd_bytes_in_a_folder_with_spaces_and_accents(tmp_path):
    project = Project(tmp_path / "mon dossier é")
    headers = (("content-disposition", 'attachment; filename="caf\xe9.csv"'), ("retry-after", "\xb2"))
    agent = script(r"""
        size = len(urllib.request.urlopen(os.environ["SHOP_URL"] + "/caf%E9?q=%FF").read())
        request = urllib.request.Request(os.environ["SHOP_URL"] + "/notes", b'{"score": NaN}', {"X-Api-Key": "caf\xe9-12345678"})
        urllib.request.urlopen(request).read()
        try:
            reply = ask("Half an emoji: \ud83d")
        except OSError:
            sys.exit("I could not reach the model.")
        sys.stdout.buffer.write(b"\xff\x00" + f"{size} {reply}".encode())
        open("résumé \udcff.txt", "w").close()
    """)
    with Backend(lambda request: say("Noted."), lambda request: RawResponse(200, headers, (b"caf\xe9",))) as backend:
        command = [*project.agent(agent, "mon agent é.py"), "tâche"]
        first = project.use(backend).run(command, "auth,on=model")
    again = project.run(command, "auth,on=model", options=["--model", "replay"])
    assert first.outcomes == again.outcomes == ["escalated"], first
    assert first.trials[0]["digest"] == again.trials[0]["digest"]
