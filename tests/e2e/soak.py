"""A steady mixed load, after which memory, descriptors and disk must be level. scripts/soak runs it."""

import os
import time

from harness import FAKES, proc_status

MINUTES = float(os.environ.get("POOLD_SOAK_MINUTES", "20"))
CONFIG = f"""
keep_bytes = "16MiB"
log_level = "error"
[pools.quick]
durable = false
[pools.app]
worker = ["python3", "{FAKES}/raw_worker.py"]
max_jobs = 500
[handlers.verbatim]
pool = "app"
[handlers.loud]
command = ["seq", "20000"]
"""


def one_round(site, number):
    rpc = site.connect()
    rpc("submit_many", handler="echo", args=["x" * 100] * 500)
    rpc("submit_many", handler="noop", args=[0] * 500, pool="quick")
    rpc("submit_many", handler="verbatim", args=list(range(20)), serial=f"s{number}", timeout=60)
    failing = rpc.submit("sleep", retries=1, backoff=0.001, key=f"k{number}")
    rpc.submit("noop", after=[failing])
    rpc("cancel", ids=[rpc.submit("noop", delay="1h")])
    assert len(rpc.output(rpc.submit("loud"))) == 108_894
    assert rpc.run("noop", key=f"k{number}", key_for=1)["state"] == "succeeded"
    rpc("wait")
    rpc.close()


def levels(site):
    pid = site.process.pid
    disk = 0
    for path in site.state.rglob("*"):
        try:
            disk += path.stat().st_size
        except FileNotFoundError:
            pass
    return {
        "memory KiB": int(proc_status(pid, "VmRSS")),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "disk KiB": disk // 1024,
    }


def test_soak(site):
    rpc = site.start(CONFIG)
    old_failure = rpc.run("exec", {"argv": ["false"]})["id"]
    began = time.monotonic()
    rounds, quarters = 0, []
    while len(quarters) < 4:
        one_round(site, rounds)
        rounds += 1
        time.sleep(max(0, began + rounds / 5 - time.monotonic()))  # The load's pace.
        if time.monotonic() - began > (len(quarters) + 1) * MINUTES * 15:
            quarters.append(levels(site))
    print(f"{sum(pool['succeeded'] for pool in rpc('status')['pools'].values())} jobs", *quarters, sep="\n")
    assert all(quarters[3][name] <= quarters[1][name] * 1.15 + 16 for name in quarters[3])
    assert rpc.state(old_failure) == "failed"
