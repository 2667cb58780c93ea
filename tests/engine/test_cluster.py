import subprocess
import sys
import threading

import pytest
from support.agents import CAREFUL

from tripup.demo.backend import Backend
from tripup.demo.helpers import environment
from tripup.demo.shop import Shop, refunding_model
from tripup.engine.cluster.connection import private_cluster_variables

pytest.importorskip("ray")

TWO_NODES = """
import contextlib, sys, psutil
from ray.cluster_utils import Cluster
small = {"num_cpus": 1, "object_store_memory": 100 << 20}
cluster = Cluster(initialize_head=True, head_node_args={**small, "include_dashboard": False})
second = cluster.add_node(**small)
print(cluster.address, flush=True)
if sys.stdin.readline():
    # As when a machine dies: its workers go with it, and do not get to finish.
    for worker in psutil.Process(second.all_processes["raylet"][0].process.pid).children():
        with contextlib.suppress(psutil.Error):
            worker.kill()
    cluster.remove_node(second, allow_graceful=False)
    print("killed", flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def test_a_node_is_killed_and_every_trial_counts_once(project, tmp_path):
    variables = private_cluster_variables(tmp_path / "home")
    variables |= {"RAY_raylet_start_wait_time_s": "120"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    killed, held = threading.Event(), []

    def model(request):
        """Each trial asks something new. More than one worker can hold are kept waiting until a node has died."""
        if '"total": 10' in repr(request.messages[-1]) and not killed.is_set():
            held.append(request)
            if len(held) == 5:
                cluster.stdin.write("kill\n")
                cluster.stdin.flush()
                cluster.stdout.readline()
                killed.set()
            killed.wait(120)
        return refunding_model(request)

    faults = [f"patch,on=http:GET /orders/*,path=$.total,value={100 + n}" for n in range(9)]
    with (
        subprocess.Popen([sys.executable, "-c", TWO_NODES], env=environment(variables), **pipes) as cluster,
        Backend(model, Shop()) as backend,
    ):
        address = {"RAY_ADDRESS": cluster.stdout.readline().strip(), **variables}
        assert address["RAY_ADDRESS"], "the cluster did not start"
        spread = project.use(backend).run(CAREFUL, *faults, options=["--executor", "ray"], env=address)
        asked = len(backend.requests)
        local = project.run(CAREFUL, *faults)
        assert len(backend.requests) == asked  # what the workers recorded has come home
    assert killed.is_set() and "was lost" in spread.out + spread.err
    assert [(t["index"], t["digest"]) for t in spread.trials] == [(t["index"], t["digest"]) for t in local.trials]
    assert len(spread.trials) == 9 and len(backend.service.refunds) == 1
