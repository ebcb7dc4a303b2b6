"""Metrics, health, and who may use the dashboard."""

import json
import re
import socket
from pathlib import Path

import pytest

from disks import FOREVER, TEST_DAEMON, FaultyDisk
from harness import BIN, ROOT, free_port, until
from web import Dashboard, fetch, metrics


def start(site, config="", **options):
    rpc = site.start(f'http = "127.0.0.1:0"\n{config}', **options)
    return rpc, Dashboard(rpc).port


def test_metrics_count_what_happened_and_show_no_jobs_data(site, gate):
    rpc, port = start(site, "[pools.default]\nmax_workers = 1\n[pools.app]\nworker = ['false']\nmin_workers = 1")
    rpc.run("echo", "secret", batch="secret", label="secret")
    failed = rpc.run("exec", {"argv": ["false"]}, retries=1, backoff=0)["id"]
    for _ in range(2):
        site.ctl("map", "-j2", "--", "true", input=b"secret\n")
    rpc.submit("exec", gate.args)
    gate.started()
    rpc("retry", ids=[failed])
    until(lambda: metrics(port)['poold_pool_stuck{pool="app"}'] == 1)

    found = metrics(port)
    assert {
        'poold_jobs{pool="default",state="running"}': 1,
        'poold_jobs{pool="default",state="queued"}': 1,
        'poold_jobs_finished_total{pool="default",handler="echo",outcome="succeeded"}': 1,
        'poold_jobs_finished_total{pool="default",handler="exec",outcome="failed"}': 1,
        'poold_jobs_finished_total{pool="(map)",handler="exec",outcome="succeeded"}': 2,
        'poold_attempts_failed_total{pool="default",handler="exec",reason="exit"}': 2,
        'poold_wait_seconds_bucket{pool="default",le="+Inf"}': 4,
        'poold_run_seconds_count{pool="default"}': 3,
        'poold_workers{pool="default"}': 1,
        "poold_store_writable": 1,
    }.items() <= found.items()
    for name in (
        'oldest_queued_seconds{pool="default"}',
        'worker_restarts_total{pool="app"}',
        "commit_seconds_sum",
        "store_bytes",
    ):
        assert found["poold_" + name] > 0
    text = fetch(port, "/metrics")[1]
    assert "secret" not in text and "map-" not in text
    site.run("promtool", "check", "metrics", input=text.encode())
    rules = (ROOT / "deploy/alerts.yml").read_text()
    assert set(re.findall(r"poold_\w+", rules)) <= {name.partition("{")[0] for name in found}


def test_the_alert_rules(site):
    site.run("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml"))


@pytest.mark.release
def test_prometheus_scrapes_it(site):
    rpc, port = start(site)
    rpc("submit_many", handler="noop", args=[0] * 7)
    job = {"job_name": "poold", "scrape_interval": "200ms", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    (site.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    own_port = free_port()

    def total():
        try:
            status, text = fetch(own_port, "/api/v1/query?query=sum(poold_jobs_finished_total)")
        except ConnectionError:
            return None
        return status == 200 and [sample["value"][1] for sample in json.loads(text)["data"]["result"]]

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{own_port}"]
    with site.serving("prometheus", *flags):
        until(lambda: total() == ["7"])


def test_health_fails_while_the_loop_is_stuck(site):
    rpc, port = start(site, program=TEST_DAEMON)
    assert fetch(port, "/healthz") == (200, "ok\n")
    (site.folder / "hold").touch()
    rpc.send("submit", handler="hog_the_loop", args=str(site.folder / "hold"))
    until(lambda: fetch(port, "/healthz")[0] == 503)
    (site.folder / "hold").unlink()
    assert fetch(port, "/healthz")[0] == 200


def test_readiness_fails_while_the_store_does_and_while_stopping(site, gate):
    disk = FaultyDisk(site.folder)
    rpc, port = start(site, program=TEST_DAEMON, env=disk.env)
    assert fetch(port, "/readyz")[0] == 200
    disk.fail(0, FOREVER)
    assert rpc.refusal("submit", handler="noop").kind == "store_failed"
    assert (fetch(port, "/readyz")[0], fetch(port, "/healthz")[0], metrics(port)["poold_store_writable"]) == (
        503,
        200,
        0,
    )
    disk.heal()
    until(lambda: fetch(port, "/readyz")[0] == 200)
    job = rpc.submit("exec", gate.args)
    gate.started()
    stop = rpc.send("stop")
    rpc("status")
    assert (fetch(port, "/readyz"), fetch(port, "/healthz")[0]) == ((503, "the daemon is stopping\n"), 200)
    with socket.create_connection(("127.0.0.1", port)):
        gate.release(job)
        rpc.result(stop)
        assert site.exit_status() == 0


def test_nothing_is_shown_or_changed_without_the_token_or_from_another_site(site, rpc):
    job = rpc.submit("echo", "secret", delay="1h")
    dashboard = Dashboard(rpc)
    assert site.ctl("dashboard").out == dashboard.url + "\n"
    body = json.dumps({"ids": [job]})
    for headers, status in [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": "Bearer " + dashboard.token[:-1] + "x"}, 401),
        ({"Host": f"rebound.example:{dashboard.port}"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Encoding": "gzip"}, 415),
    ]:
        assert dashboard.post("cancel", body, **headers)[0] == status, headers
    assert [dashboard.post(method)[0] for method in ("submit", "stop", "backup", "dashboard")] == [403] * 4
    assert [dashboard.post("cancel", text)[0] for text in ("", "{", body + "\n" + body, '{"wait": true}')] == [400] * 4
    assert [fetch(dashboard.port, path)[0] for path in ("/", "/api/list", "/metrics", "/../lock")] == [
        200,
        405,
        404,
        404,
    ]
    assert rpc.state(job) == "scheduled"

    assert dashboard.call("get", id=job)["result"]["args"] == "secret"
    renewed = Dashboard(rpc, renew=True)
    assert dashboard.post("list")[0] == 401 and renewed.call("cancel", ids=[job])["result"] == {"count": 1}
    assert dashboard.token not in site.log() and renewed.token not in site.log()


def test_slow_and_endless_requests_hold_up_nobody(site):
    rpc, port = start(site)
    slow = [socket.create_connection(("127.0.0.1", port)) for _ in range(10)]
    with socket.create_connection(("127.0.0.1", port)) as endless, pytest.raises(ConnectionError):
        endless.sendall(b"GET /metrics HTTP/1.1\r\nLong: ")
        for _ in range(1000):
            endless.sendall(b"x" * 100_000)
    assert fetch(port, "/healthz")[0] == 200 and fetch(port, "/metrics", Host="by.its.name")[0] == 200
    site.stop()
    for connection in slow:
        connection.close()


def test_the_address_is_checked_and_a_reload_can_add_it(site, rpc):
    for text in ("9180", ":9180", "http://localhost:9180", "::1:9180", "localhost:99999"):
        assert "--http" in site.run(BIN / "poold", "--check", "--http", text, status=2).err
    site.configure('http = "127.0.0.1:0"')
    rpc("reload")
    port = Dashboard(rpc).port
    assert fetch(port, "/readyz")[0] == 200
    second = site.run(BIN / "poold", "--state-dir", "other", "--http", f"127.0.0.1:{port}", status=1)
    assert f"127.0.0.1:{port}: Address already in use" in second.err
    site.configure("")
    assert "only with a restart" in rpc.refusal("reload").message
