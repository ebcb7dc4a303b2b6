"""Framing, JSON-RPC 2.0, limits, and data that must stay as it came."""

import json
import socket
import threading

import pytest
from pylsp_jsonrpc.endpoint import Endpoint

from harness import OPENRPC

STATUS = '{"jsonrpc":"2.0","id":1,"method":"status"}'


def request(method, params, number=1):
    return f'{{"jsonrpc":"2.0","id":{number},"method":"{method}","params":{params}}}'


def echo(args):
    return request("submit", f'{{"handler":"echo","wait":true,"args":{args}}}')


@pytest.mark.parametrize(
    "args",
    [
        "9007199254740993",
        "1.10",
        "-0",
        "123456789012345678901234567890",
        "1E400",
        '"\\u0000"',
        '"\\ud83d\\ude00 é \\/"',
        '{"a": [1.0, {"b" : null}],\t"a": "twice"}',
        '[[], {}, "]", "\\\\", "\\""]',
        "[" * 128 + "]" * 128,
        "false",
        '"' + "x" * (3 << 20) + '"',
    ],
    ids=lambda args: args[:20],
)
def test_args_and_results_keep_their_text(site, rpc, args):
    rpc.write(echo(args) + "\n")
    first = rpc.line().decode()
    rpc = site.restart()
    rpc.write(request("get", '{"id":1}') + "\n")
    for line in (first, rpc.line().decode(), site.ctl("show", 1, "--json").out):
        assert f'"args":{args},' in line and f'"result":{args},' in line


def test_text_that_is_not_json_is_refused_wherever_it_stands(rpc):
    broken = [
        "01",
        "1.",
        "+1",
        "1e",
        "tru",
        "nul",
        "NaN",
        "[1,]",
        "[1 2]",
        '{"a"}',
        '{"a":1,}',
        "{1:2}",
        '"\\x"',
        '"\\ud800"',
        '"a\tb"',
    ]
    broken += ['{"\\q":1}', "[}", '{"a":[}', "", "1}}{{", '{"a":"b":1}', '["a":1]', '{"a":"b":1}}', '"a" "b"', "[1]]"]
    for args in broken:
        for wrapped in (args, f'[{{"deep":{args}}}]'):
            reply = rpc.ask(echo(wrapped))
            assert (reply["id"], reply["error"]["code"]) == (None, -32700), wrapped
    for line in (
        b"hello",
        b"{",
        STATUS.encode() + b" x",
        STATUS.encode() * 2,
        echo('"@"').encode().replace(b"@", b"\xe9"),
        b'"a" 1',
    ):
        assert rpc.ask(line)["error"]["data"]["kind"] == "parse_error", line
    assert rpc.jobs() == []


@pytest.mark.parametrize(
    "line, code, number",
    [
        ("7", -32600, None),
        ("[]", -32600, None),
        ('{"id":1,"method":"status"}', -32600, 1),
        ('{"jsonrpc":"2.0","method":1}', -32600, None),
        ('{"jsonrpc":"2.0","id":{},"method":"status"}', -32600, None),
        (request("status", '"x"'), -32600, 1),
        (request("staus", "{}"), -32601, 1),
        (request("get", "[1]"), -32602, 1),
        (request("get", '{"id":"x"}'), -32602, 1),
        (request("submit", "{}"), -32602, 1),
    ],
)
def test_bad_requests_get_the_specifications_codes(rpc, line, code, number):
    reply = rpc.ask(line)
    assert (reply["error"]["code"], reply["id"]) == (code, number)
    assert "result" in rpc.ask(STATUS)


def test_errors_name_the_cause_and_the_mend(rpc):
    for method, params, kind, words in [
        ("submit", {"handler": "ecko"}, "unknown_handler", "did you mean 'echo'"),
        ("submit", {"handler": "noop", "retires": 1}, "invalid_params", "did you mean 'retries'"),
        ("submit", {"handler": "noop", "pool": "defualt"}, "unknown_pool", "did you mean 'default'"),
        ("submit", {"handler": "noop", "timeout": "soon"}, "invalid_params", "timeout: 'soon' is not a duration"),
        ("submit", {"handler": "noop", "retries": -1}, "invalid_params", "retries"),
        ("submit", {"handler": "exec", "args": {"argv": []}}, "invalid_params", "the command is empty"),
        ("submit", {"handler": "exec", "args": {"argv": ["a\0"]}}, "invalid_params", "NUL"),
        ("resize", {"pool": "default", "max_workers": 0}, "invalid_params", "from 1 to"),
        ("resize", {"pool": "default", "max_workers": -1}, "invalid_params", "from 1 to"),
        ("get", {"id": 5}, "unknown_job", "no job 5"),
        ("wait", {"ids": [1], "pool": "default"}, "invalid_params", "only one of"),
        ("cancel", {}, "invalid_params", "say which jobs"),
        ("list", {"limit": 10_001}, "invalid_params", "10000"),
    ]:
        error = rpc.refusal(method, **params)
        assert error.kind == kind and words in error.message, error


def test_ids_come_back_as_they_were_written(rpc):
    for written in ('"a\\"b"', "1.50", "null", "123456789012345678901234567890"):
        rpc.write(request("status", "{}", written) + "\n")
        assert rpc.line().startswith(f'{{"jsonrpc":"2.0","id":{written},"result"'.encode())


def test_batches_and_notifications(rpc):
    notification = '{"jsonrpc":"2.0","method":"submit","params":{"handler":"noop"}}'
    rpc.write(f'{notification}\n[{notification},{notification}]\n{{"jsonrpc":"2.0","method":"nothing"}}\n')
    replies = rpc.ask(
        f'[{request("submit", json.dumps({"handler": "noop"}), 1)},{notification},5,{request("get", json.dumps({"id": 5}), 2)}]'
    )
    by_id = {reply["id"]: reply for reply in replies}
    assert len(replies) == 3
    assert by_id[1]["result"] == {"id": 4} and by_id[2]["result"]["id"] == 5 and by_id[None]["error"]["code"] == -32600


def test_pipelined_requests_take_effect_in_order(rpc):
    calls = [
        ("pause", {}),
        ("submit", {"handler": "noop"}),
        ("get", {"id": 1}),
        ("cancel", {"ids": [1]}),
        ("retry", {"ids": [1]}),
    ]
    calls += [("submit", {"handler": "noop", "after": [1]}), ("wait", {}), ("resume", {})]
    rpc.write(
        "".join(request(method, json.dumps(params), number) + "\n" for number, (method, params) in enumerate(calls))
    )
    results = {reply["id"]: reply["result"] for reply in (json.loads(rpc.line()) for _ in calls)}
    assert results[2]["state"] == "queued"
    assert results[3] == results[4] == {"count": 1}
    assert results[6] == {"succeeded": 2, "failed": 0, "cancelled": 0}


def test_a_client_that_stops_sending_still_gets_its_replies(rpc):
    rpc.write("\ufeff" + STATUS + "\r\n\r\n" + request("submit", '{"handler":"sleep","args":{"ms":30},"wait":true}', 2))
    rpc.socket.shutdown(socket.SHUT_WR)
    replies = [json.loads(line) for line in rpc.reader]
    assert [reply["id"] for reply in replies] == [1, 2] and replies[1]["result"]["state"] == "succeeded"


def test_notifications_take_effect_after_their_sender_has_left(site, rpc):
    rpc("pause")
    sender = site.connect()
    sender.write(
        '{"jsonrpc":"2.0","method":"submit","params":{"handler":"noop"}}\n' * 500
        + '{"jsonrpc":"2.0","method":"resume"}\n'
    )
    sender.close()
    assert rpc.run("noop", priority=-1)["state"] == "succeeded"
    rpc("wait")
    assert rpc.pool()["succeeded"] == 501


def test_a_request_may_come_a_byte_at_a_time(rpc):
    for byte in (echo('"é"') + "\n").encode():
        rpc.write(bytes([byte]))
    assert json.loads(rpc.line())["result"]["result"] == "é"


def test_input_past_a_limit_is_refused_and_the_connection_goes_on(rpc):
    assert rpc.refusal("submit", handler="noop", args="x" * (4 << 20)).kind == "too_large"
    assert rpc.refusal("submit", handler="noop", args="x" * (17 << 20)).kind == "too_large"
    assert rpc.refusal("submit_many", handler="noop", args=[0] * 100_001).kind == "too_large"
    for depth in (129, 100_000):
        reply = rpc.ask(echo("[" * depth + "]" * depth))
        assert (reply["id"], reply["error"]["data"]["kind"]) == (1, "too_large")
    assert rpc.jobs() == []
    assert len(rpc("submit_many", handler="noop", args=[0] * 100_000)["ids"]) == 100_000


def test_submit_many_is_all_or_none(site):
    rpc = site.start('[handlers.greet]\ncommand = ["echo", "{{name}}"]\n[pools.default]\nqueue_size = 3')
    assert (
        "item 1: args: 'name' is missing"
        in rpc.refusal("submit_many", handler="greet", args=[{"name": "a"}, {}]).message
    )
    assert rpc.refusal("submit_many", handler="noop", args=[1, 2, 3, 4], block=True).kind == "queue_full"
    assert rpc.jobs() == []
    assert rpc("submit_many", handler="noop", args=[]) == {"ids": []}
    assert rpc("submit_many", handler="echo", args=[1, None, [3]]) == {"ids": [1, 2, 3]}
    rpc("wait")
    assert [job["result"] for job in rpc.jobs()] == [1, None, [3]]


def test_list_pages_and_filters_over_both_stores(site):
    rpc = site.start("[pools.quick]\ndurable = false\n[pools.held]")
    rpc("pause", pool="held")
    pools = ["default", "quick", "held"]
    ids = {pool: [] for pool in pools}
    for turn in range(12):
        pool = pools[turn % 3]
        ids[pool] += rpc("submit_many", handler="echo", args=list(range(turn * 30)), pool=pool, batch=f"b{turn % 2}")[
            "ids"
        ]
    rpc("wait", ids=ids["default"] + ids["quick"])
    everything = sorted(sum(ids.values(), []))

    paged, after = [], 0
    while after is not None:
        page = rpc("list", after=after, limit=77)
        paged += [job["id"] for job in page["jobs"]]
        after = page["next"]
    assert paged == everything
    assert [job["id"] for job in rpc.jobs(state="queued")] == ids["held"]
    assert [job["id"] for job in rpc.jobs(pool="quick")] == ids["quick"]
    assert len(rpc.jobs(batch="b1")) == 30 * 36 and rpc.jobs(handler="noop") == []
    assert [job["id"] for job in rpc("list", newest=True, limit=700)["jobs"]] == everything[-700:]
    assert rpc("list", after=everything[-2], limit=1)["next"] is None


def test_a_page_of_large_jobs_is_cut_but_misses_none(rpc):
    for _ in range(8):
        rpc.submit("noop", "x" * (3 << 20))
    assert 0 < len(rpc("list")["jobs"]) < 8
    assert [job["id"] for job in rpc.jobs()] == list(range(1, 9))


def test_the_description_has_exactly_the_methods_and_params_that_the_daemon_takes(rpc):
    assert rpc("rpc.discover") == OPENRPC
    known = rpc.refusal("?" * 40).message.split("known are: ")[1].split(", ")
    assert sorted(known) == sorted(method["name"] for method in OPENRPC["methods"])
    for method in OPENRPC["methods"]:
        described = {param.get("name") or param["$ref"].split("/")[-1] for param in method["params"]}
        message = rpc.refusal(method["name"], **{"?" * 40: 1}).message
        assert set(message.partition("known are: ")[2].split(", ")) - {""} == described, method["name"]


def test_socat_drives_it(site, rpc):
    done = site.run("socat", "-t", "30", "-", f"UNIX-CONNECT:{site.socket}", input=echo("[42]").encode() + b"\n")
    assert json.loads(done.stdout)["result"]["result"] == [42]


def test_an_off_the_shelf_client_drives_it(rpc):
    endpoint = Endpoint({}, lambda message: rpc.write(json.dumps(message) + "\n"))
    reader = threading.Thread(target=lambda: [endpoint.consume(json.loads(rpc.line())) for _ in range(2)])
    reader.start()
    assert endpoint.request("submit", {"handler": "echo", "args": "hi", "wait": True}).result(30)["result"] == "hi"
    assert endpoint.request("status").result(30)["pools"]["default"]["succeeded"] == 1
    reader.join()


def test_a_last_line_that_is_cut_short_is_refused_whatever_was_in_the_buffer_before(site, rpc):
    for rest in ('{"a"', '{"a":{}', '{"a":', "[[]"):
        for stale in ':,}]"':
            client = site.connect()
            client.write(stale * 100 + "\n" + rest)
            client.socket.shutdown(socket.SHUT_WR)
            assert [json.loads(line)["error"]["code"] for line in client.reader] == [-32700] * 2
