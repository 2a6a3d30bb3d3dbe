"""Runs that a test interrupts, and a Ray cluster of two nodes on loopback."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]


@contextlib.contextmanager
def running(*arguments, **variables):
    """The `sandgym` command in the background. It is killed on leaving, if it has not ended."""
    line = [sys.executable, "-m", "sandgym", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=ROOT, env=os.environ | variables, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def stored(folder):
    path = folder / "episodes.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


def wait_for(episodes, folder, process):
    while stored(folder) < episodes:
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def wait_until(condition):
    while not condition():
        time.sleep(0.02)


def has_ended(process):
    try:
        return not os.listdir(f"/proc/{process}/fd")
    except FileNotFoundError:
        return True


def containers_of(process):
    from sandgym.sandboxes.docker.engine import OWNER_LABEL, engine

    listed = engine().api.containers(all=True, filters={"label": OWNER_LABEL})
    return [each for each in listed if each["Labels"][OWNER_LABEL].startswith(f"{process}-")]


def local_ray(home):
    """Variables that keep Ray on loopback, stop it reporting usage, and find the test cluster's token."""
    return {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "HOME": str(home)}


@contextlib.contextmanager
def two_ray_nodes(home, **second_node_variables):
    """Yields the cluster's address, and a function that kills the second node.

    The nodes have the resources `first` and `second`.
    """
    # Without this file, Ray's head node asks the cloud metadata services where it is running.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    variables = os.environ | local_ray(home)
    line = [sys.executable, __file__, *(f"{name}={value}" for name, value in second_node_variables.items())]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, cwd=ROOT, env=variables, **pipes) as keeper:
        address = keeper.stdout.readline().strip()
        assert address.startswith("127.0.0.1:"), address
        yield address, lambda: print(file=keeper.stdin, flush=True)


def _keep_cluster():
    from ray.cluster_utils import Cluster

    small = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
    head = small | {"include_dashboard": False, "resources": {"first": 1}}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        os.environ.update(argument.split("=") for argument in sys.argv[1:])
        second = cluster.add_node(**small, resources={"second": 1})
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(second, allow_graceful=False)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    _keep_cluster()
