"""poolctl map, and submit --file."""

import json
import os
import signal

import pytest

from harness import BIN, until

AWKWARD = [
    "a b.txt",
    "dir/sub.d/name",
    "dir/.hidden",
    "/top.tar.gz",
    "trail/",
    "a//b.c",
    "./x.",
    "/",
    "..",
    'it\'s "q"',
    "$HOME `id` ;*",
    "{} {.}",
    "-n",
    "é.ü",
    "back\\slash",
    "a.b/",
]


def lines(*items):
    return "".join(f"{item}\n" for item in items).encode()


def test_placeholders_agree_with_gnu_parallel(site):
    command = ["printf", "[%s]", "{}", "{.}", "{/}", "{//}", "{/.}", "x{}y{/}"]
    theirs = site.run("parallel", "--will-cite", "-k", "-q", *command, input=lines(*AWKWARD)).out
    assert site.ctl("map", "-k", "--", *command, input=lines(*AWKWARD)).out == theirs


@pytest.mark.parametrize(
    "script",
    [
        "printf '[%s]' {}",
        "printf '[%s]' \"{}\"",
        "printf '[%s]' '{}'",
        "printf '[%s]'",
        'printf "[%s]" "$(printf %s {})"',
        "f() { printf '[%s]' {}; }; f",
    ],
)
def test_a_line_stays_text_in_a_script(site, script):
    items = AWKWARD + ["'; touch pwned; '", '"; touch pwned; "', "$(touch pwned)"]
    assert site.ctl("map", "-k", "--shell", script, input=lines(*items)).out == "".join(f"[{item}]" for item in items)
    assert not (site.folder / "pwned").exists()


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "echo {}"],
        ["env", "A=1", "/bin/bash", "-euo", "pipefail", "-c", "cat {.}"],
        ["python3", "-c", "print('{}')"],
        ["sh", "-c"],
    ],
)
def test_a_placeholder_inside_a_script_is_refused_with_the_safe_form(site, command):
    assert """sh -c 'echo "$1"' sh {}""" in site.ctl("map", "--", *command, input=b"x\n", status=2).err
    assert not site.socket.exists()


@pytest.mark.parametrize("text", [b"a\nb c\n", b"a\r\nb c\r\n", b"\xef\xbb\xbfa\nb c", b"\n\na\n  \n\r\nb c\n\n"])
def test_input_as_people_save_it_reads_as_a_clean_one(site, text):
    assert site.ctl("map", "-k", "--", "printf", "[%s]", input=text).out == "[a][b c]"


@pytest.mark.parametrize(
    "script", ['sh -c "echo {}"', "cd /; sudo bash -c 'echo $(cat {})'", "sh -c", "cat <<X\n{}\nX"]
)
def test_a_script_may_not_hand_a_line_on_as_code(site, script):
    assert "a placeholder" in site.ctl("map", "--shell", script, input=b"x\n", status=2).err
    assert site.ctl("map", "--shell", """sh -c 'echo "$1"' sh {}""", input=b"a;b\n").out == "a;b\n"


def test_nul_separated_input_keeps_every_byte(site):
    assert "carriage return" in site.ctl("map", "--", "echo", input=b"a\rb\r", status=2).err
    assert site.ctl("map", "-0k", "--", "printf", "[%s]", input=b"a\nb\r\0\xe9\0 \0").stdout == b"[a\nb\r][\xe9][ ]"
    assert "-0" in site.ctl("map", "--", "echo", input=b"a\0b\0", status=2).err
    assert "UTF-16" in site.ctl("map", "--", "echo", input="a\n".encode("utf-16"), status=2).err


def test_empty_input_and_a_dry_run_run_nothing(site, rpc):
    assert site.ctl("map", "--", "false", input=b"").out == ""
    assert site.ctl("map", "--dry-run", "--", "mv", "{}", "{.}.bak", input=b"a b.c\n").out == "mv 'a b.c' 'a b.bak'\n"
    assert rpc.jobs() == []


def test_each_jobs_output_is_whole_whatever_the_log_limit(site):
    site.start("log_limit = 1000")
    script = "for i in 1 2 3; do head -c 100000 /dev/zero | tr '\\0' {}; echo {} >&2; sleep 0.01; done; echo"
    done = site.ctl("map", "-j4", "--shell", script, input=lines(*"abcdef"))
    assert sorted(done.out.splitlines()) == [letter * 300_000 for letter in "abcdef"]
    assert sorted(done.err.replace("\n", "")[at : at + 3] for at in range(0, 18, 3)) == [
        letter * 3 for letter in "abcdef"
    ]


@pytest.mark.release
def test_keep_order_holds_back_more_than_fits_in_memory(site):
    script = "test {} != a || sleep 0.5; head -c 12M /dev/zero | tr '\\0' {}"
    assert site.ctl("map", "-k", "-j4", "--shell", script, input=lines(*"abcd")).stdout == b"".join(
        bytes([c]) * (12 << 20) for c in b"abcd"
    )


def test_it_streams_its_input_in_a_pool_that_goes_with_its_last_job(site, rpc, gate):
    client = site.spawn_ctl("map", "-j3", "--", "sh", "-c", gate.script)
    client.stdin.write(lines(1))
    gate.started()
    client.stdin.write(lines(2, 3, 4))
    gate.started(2)
    pool = until(lambda: (found := rpc.pool("map-1"))["queued"] == 1 and found)
    assert (pool["running"], pool["max_workers"]) == (3, 3)
    waiter = rpc.send("wait", batch="map-1")
    gate.release(1, 2, 3)
    gate.release(gate.started())
    rpc("wait")
    assert not rpc.is_answered(waiter)
    client.communicate()
    assert client.returncode == 0 and rpc.result(waiter) == {"succeeded": 4, "failed": 0, "cancelled": 0}
    assert list(rpc("status")["pools"]) == ["default"]


def test_it_holds_back_when_the_queue_is_full(site):
    site.start("[pools.default]\nqueue_size = 3")
    assert site.ctl("map", "-k", "echo", input=lines(*range(200))).stdout == lines(*range(200))


def test_a_handler_gets_json_lines_and_its_results_are_printed(site):
    values = ["1.10", '[1e400, "\\ud83d\\ude42"]', "9" * 400, '{"big": 123456789012345678901234567890}', "null"]
    assert site.ctl("map", "-k", "echo", input=lines(*values)).stdout == lines(*values)
    assert "line 3: not valid JSON" in site.ctl("map", "echo", input=lines(1, "", "1,2"), status=2).err
    assert len(site.connect().jobs()) == len(values)


def test_failures_are_named_and_can_be_retried(site):
    done = site.ctl(
        "map",
        "-j2",
        "--batch",
        "b",
        "--shell",
        'echo {}; test {} != two -o "$POOLD_ATTEMPT" = 2',
        input=lines("one", "two"),
        status=1,
    )
    assert "job 2 for 'two' failed: it exited with status 1" in done.err and "retry --batch b" in done.err
    site.connect()("stop")
    site.ctl("start")
    site.ctl("retry", "--batch", "b")
    assert site.ctl("wait", "--batch", "b").out == "2 succeeded\n"
    assert site.ctl("logs", "--batch", "b").out == "one\ntwo\n"


def test_max_failures_stops_an_endless_input(site):
    done = site.run("sh", "-c", f"yes | {BIN}/poolctl map -j1 --max-failures 3 -- false", status=1)
    assert "3 failed" in done.err and "the rest of the input was not read" in done.err
    assert site.ctl_json("batches")["batches"][0]["failed"] == 3


def test_detach_prints_the_batch(site):
    name = site.ctl("map", "--detach", "--", "echo", input=lines("a", "b")).out.strip()
    assert site.ctl("wait", "--batch", name).out == "2 succeeded\n"


@pytest.mark.parametrize("command", ["map", "submit"])
def test_ctrl_c_cancels_and_a_hang_up_does_not(site, rpc, gate, command):
    for number, status, state in ((signal.SIGINT, 130, "cancelled"), (signal.SIGHUP, -signal.SIGHUP, "running")):
        client = site.spawn_ctl(command, *(["--wait"] if command == "submit" else []), "--", "sh", "-c", gate.script)
        client.stdin.write(b"line\n")
        job_id = gate.started()
        client.send_signal(number)
        assert client.wait() == status
        assert (rpc.finished(job_id) if state == "cancelled" else rpc("get", id=job_id))["state"] == state


def test_a_map_whose_input_was_cut_short_is_no_success(site, rpc):
    client = site.spawn_ctl("map", "--batch", "b", "echo")
    client.stdin.write(b"1\n")
    assert client.stdout.readline() == b"1\n"
    site.crash()
    assert client.wait() == 3 and "batch b, whose input was cut short" in client.stderr.read().decode()
    assert "cut short" in site.ctl("wait", "--batch", "b", status=1).err


def test_a_map_killed_half_way_is_finished_by_one_retry_with_nothing_run_twice_unasked(site, rpc):
    count = int(os.environ.get("POOLD_TEST_MAP_FILES", "400"))
    (site.folder / "files").mkdir()
    for number in range(count):
        (site.folder / f"files/{number} x").write_text("")
    finder = site.spawn_ctl("map", "-j2", "--batch", "b", "--shell", "echo run >> {}")
    finder.stdin.write(site.run("find", "files", "-type", "f").stdout)
    finder.stdin.close()
    for target in range(0, count // 2 + 1, min(count // 2, 1000)):
        until(lambda: sum(batch["succeeded"] for batch in rpc("batches")["batches"]) >= target)
    site.kill()
    assert finder.wait() == 3

    def runs():
        return [len(path.read_text().split()) for path in (site.folder / "files").iterdir()]

    site.ctl("start")
    outcome = json.loads(site.spawn_ctl("wait", "--json", "--batch", "b").communicate()[0])
    assert max(runs()) == 1 and outcome["failed"] <= 2 and "cut_short" not in outcome
    assert site.ctl_json("retry", "--batch", "b") == {"count": outcome["failed"]}
    assert site.ctl_json("wait", "--batch", "b")["succeeded"] == count
    assert min(runs()) == 1 and runs().count(2) <= outcome["failed"]


JOBS = [
    '{"handler": "echo", "args": 1.10, "label": "é"}',
    '{"handler": "exec", "args": {"argv": ["sh", "-c", "pwd; echo $MINE"]}, "retries": 1}',
]


@pytest.mark.parametrize("text", ["\n".join(JOBS) + "\n", "\ufeff" + "\r\n\r\n".join(JOBS)])
def test_a_job_file_is_submitted_with_the_flags_as_defaults(site, text):
    (site.folder / "jobs.jsonl").write_text(text)
    assert site.ctl("submit", "--file", "jobs.jsonl", "--retries", 5, env={"MINE": "yes"}).out == "1\n2\n"
    rpc = site.connect()
    assert [job["retries"] for job in rpc.jobs()] == [5, 1] and rpc.output(2) == f"{site.folder}\nyes\n".encode()
    assert '"args":1.10' in site.ctl("show", 1, "--json").out


@pytest.mark.parametrize(
    "bad, status, words",
    [
        ("{oops", 2, "not valid JSON"),
        ('{"handler": "ecko"}', 4, "no handler 'ecko'"),
        ('{"handler": "noop", "dealy": 1}', 4, "'delay'"),
        ("[1]", 4, "expected an object"),
        ('{"handler": "noop", "after": [9]}', 5, "no job 9"),
    ],
)
def test_a_fault_in_a_job_file_names_its_line_and_submits_nothing(site, rpc, bad, status, words):
    error = site.ctl("submit", "--file", "-", input=lines(JOBS[0], "", bad, JOBS[1]), status=status).err
    assert "line 3: " in error and words in error and rpc.jobs() == []


def test_a_command_gets_its_input(site):
    data = bytes(range(128)) * (1 << 14)
    assert site.ctl("submit", "-w", "--stdin", "--", "cat", input=data).stdout == data
    assert site.ctl("submit", "-w", "--", "cat", input=data).stdout == b""
    site.ctl("submit", "--stdin", "--", "cat", input=data + b"x", status=4)
