"""The Python and Node.js libraries, on both sides."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from harness import FAKES, ROOT, until

sys.path.insert(0, str(ROOT / "client/python"))
import poold  # noqa: E402

NODE = shutil.which("node")
WORKERS = {"python": ["python3", str(FAKES / "library_worker.py")], "node": [NODE, str(FAKES / "library_worker.js")]}
BOTH = pytest.mark.parametrize("language", WORKERS)
BIG = {"n": 123456789012345678901234567890, "m": -9007199254740993, "text": "é\0😀"}


@pytest.fixture
def node_path(site):
    (site.folder / "node_modules").mkdir()
    (site.folder / "node_modules/poold").symlink_to(ROOT / "client/node")
    site.env["NODE_PATH"] = str(site.folder / "node_modules")


def start_worker(site, language, concurrency):
    handlers = "".join(f"[handlers.{name}]\n" for name in ("plain", "later", "until_cancelled", "fail", "missing"))
    return site.start(
        f"[pools.default]\nworker = {json.dumps(WORKERS[language])}\nmax_workers = 1\nworker_concurrency = {concurrency}\n{handlers}"
    )


@BOTH
@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_worker_serves_plain_and_async_handlers(site, node_path, language, concurrency):
    rpc = start_worker(site, language, concurrency)
    job = rpc.run("plain", BIG)
    assert (job["result"], job["progress"], job["message"]) == ([BIG, 1, 1], 0.5, "half")
    assert rpc.output(1) == (b"printed" if concurrency == 1 else b"")
    assert rpc.run("later", 0.001)["result"] == 2
    assert rpc.run("plain", "x" * (3 << 20))["result"][0] == "x" * (3 << 20)

    job = rpc.run("fail", retries=1, backoff=0)
    assert job["attempts"] == 2 and "no luck" in job["error"] and "library_worker" in job["error"]
    for handler, args, words in [
        ("fail", "permanent", "no luck"),
        ("fail", "result", "not JSON"),
        ("missing", None, "no handler 'missing'"),
    ]:
        job = rpc.run(handler, args, retries=1)
        assert (job["reason"], job["attempts"]) == ("error", 1) and words in job["error"]


@BOTH
def test_a_concurrent_worker_runs_jobs_together_and_cancels_one_alone(site, node_path, language):
    rpc = start_worker(site, language, 8)
    ids = rpc("submit_many", handler="until_cancelled", args=[0] * 4)["ids"] + [
        rpc.submit("later", 600) for _ in range(3)
    ]
    until(lambda: all(rpc("get", id=job_id)["progress"] == 0 for job_id in ids[:4]))
    for _ in range(30):
        rpc("cancel", ids=[rpc.submit("later", 600, kill_grace="1h")])
    for job_id in ids:
        assert rpc("get", id=job_id)["attempts"] == 1
        rpc("cancel", ids=[job_id])
        assert rpc.finished(job_id)["state"] == "cancelled"
    assert rpc("wait")["failed"] == 0 and "signal" not in json.dumps([job["error"] for job in rpc.jobs()])


def test_the_python_client(site, rpc):
    with poold.Client(site.socket) as client:
        assert client.run("echo", BIG) == BIG
        ids = client.submit_many("echo", range(2), batch="b", at=datetime.now())
        assert client.wait(batch="b")["succeeded"] == 2 and client.get(ids[1])["result"] == 1
        delayed = client.submit("noop", delay=timedelta(hours=1))
        assert (client.prioritize(3, delayed), client.cancel(delayed), client.retry([delayed])) == (1, 1, 1)
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(lambda number: client.run("echo", number), range(40))) == list(range(40))
        for error, call in [
            (poold.Timeout, lambda: client.wait(delayed, timeout=0)),
            (poold.UnknownHandler, lambda: client.submit("ecko")),
            (poold.UnknownJob, lambda: client.get(999)),
            (poold.JobFailed, lambda: client.run("sleep")),
            (poold.TooLarge, lambda: client.submit("noop", "x" * (17 << 20))),
            (ValueError, lambda: client.submit("noop", float("nan"))),
            (TypeError, lambda: client.submit_many("noop", "abc")),
            (poold.NoDaemon, poold.Client("/nowhere", reconnect_timeout=0).status),
        ]:
            with pytest.raises(error):
                call()


def test_the_python_client_connects_again_and_repeats_only_what_is_safe(site, rpc):
    with poold.Client(site.socket) as client, ThreadPoolExecutor(3) as threads:
        client.call("pause")
        first = client.submit("noop")
        waiting = threads.submit(client.wait, first)
        unkeyed, keyed = (
            threads.submit(client.call, "submit", handler="noop", wait=True, key=key, key_for=key and "1h")
            for key in (None, "k")
        )
        until(lambda: rpc.pool()["queued"] == 3)
        rpc = site.crash()
        with pytest.raises(poold.ConnectionLost):
            unkeyed.result()
        client.call("resume")
        assert waiting.result()["succeeded"] == 1 and keyed.result()["state"] == "succeeded" and len(rpc.jobs()) == 3
        site.restart()
        assert client.submit("noop") == 4


def test_the_python_client_survives_a_fork(site, rpc):
    program = """if True:
        import os, poold
        client = poold.Client()
        client.status()
        child = os.fork()
        assert all(client.run("echo", [child, n]) == [child, n] for n in range(100))
        assert child == 0 or os.wait()[1] == 0
    """
    site.run("python3", "-c", program)
    assert rpc.pool()["succeeded"] == 200


def test_the_node_client(site, rpc, node_path):
    client = subprocess.Popen(
        [NODE, FAKES / "library_client.js"], env=site.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )
    for line in client.stdout:
        rpc = getattr(site, line.decode().strip())()
        client.stdin.write(b"\n")
    assert client.wait() == 0
    assert [job.get("key") for job in rpc.jobs() if job.get("label")][:2] == [None, "k"]
    assert sum("label" in job and "key" not in job for job in rpc.jobs()) == 1


def test_both_clients_take_a_shared_jobs_id(site, network, node_path):
    network.server().start()
    host = network.host()
    with poold.Client(host.socket) as client:
        delayed = client.submit("noop", pool="work", delay="1h")
        assert (client.run("echo", 1, pool="work"), client.cancel(delayed), client.retry([delayed])) == (1, 1, 1)
    program = """const client = new (require('poold').Client)(process.argv[1]);
        Promise.all([client.run('echo', 2, {pool: 'work'}), client.cancel(process.argv[2])]).then(console.log)"""
    assert site.run(NODE, "-e", program, host.socket, delayed).out == "[ 2, 1 ]\n"


@pytest.mark.release
def test_both_install_from_the_checkout(site):
    shutil.copytree(ROOT / "client/python", site.folder / "source")
    site.run(
        "python3", "-m", "pip", "install", "--no-build-isolation", "--no-index", "--target", "packages", "./source"
    )
    assert (site.folder / "packages/poold/py.typed").exists()
    site.run("python3", "-c", "import poold; poold.Client, poold.serve", env={"PYTHONPATH": "packages"})
    path = {"PATH": os.environ["PATH"]}
    site.run("npm", "install", "--offline", "--install-links", "--prefix", site.folder, ROOT / "client/node", env=path)
    assert site.run(NODE, "-p", "typeof require('poold').Client").out == "function\n"
