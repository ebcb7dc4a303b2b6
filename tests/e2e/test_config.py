"""The config file, flags and variables, and reload."""

import os
import signal

import pytest

from harness import BIN, ROOT, until

WARM = '[pools.app]\nworker = ["w"]\n'


def check(site, text, *flags, status=0, **options):
    site.config.write_bytes(text.encode() if isinstance(text, str) else text)
    return site.run(BIN / "poold", "--config", site.config, *(flags or ["--check"]), status=status, **options)


@pytest.mark.parametrize(
    "text, words",
    [
        ("\nstate_dri = 'x'", ":2: state_dri: unknown key; did you mean 'state_dir'?"),
        ("[pools.default]\n\nmax_wokers = 1", ":3: pools.default.max_wokers: unknown key; did you mean 'max_workers'?"),
        ("[pool.default]", "did you mean 'pools'"),
        ("[pools]\nmax_workers = 1", ":2: pools.max_workers: expected a table"),
        ("[pools.default]\nmax_workers = 0", "pools.default.max_workers: expected a whole number from 1"),
        ("[pools.default]\nmax_workers = -1", "from 1"),
        ("[pools.a]\nmax_workers = 1\nmin_workers = 2", "above max_workers"),
        ("[pools.a]\nscaling = 'auto'", "not one of: fixed, dynamic, elastic"),
        ("[pools.a]\nrate = 10", "not a rate"),
        ("[pools.a]\nmax_jobs = 10", "only to a warm pool"),
        ("[pools.'a b']", "not a usable name"),
        ("keep = '7 fortnights'", "keep: '7 fortnights' is not a duration"),
        ("keep_bytes = -1", "not a size"),
        ("socket_mode = 660", "in quotes"),
        ("socket_group = 'no-such-group'", "no group"),
        ("keep = ", ":1: "),
        ("keep = '1d'".encode("utf-16"), "save it as UTF-8"),
        ("[handlers.h]", "handlers.h: give it a command"),
        ("[handlers.h]\ncommand = []", "the command is empty"),
        ("[handlers.h]\ncommand = 'ls -l'", "a list of words"),
        ("[handlers.h]\ncommand = ['{{program}}']", "program's name"),
        ("[handlers.h]\ncommand = ['sh', '-c', 'echo {{x}}']", '"$1"'),
        ("[handlers.h]\ncommand = ['sudo', 'bash', '-ec', 'echo {{x}}']", "inside a script"),
        ("[handlers.h]\ncommand = ['ls']\nparams = { x = '(' }", "not a regular expression"),
        ("[handlers.h]\ncommand = ['ls']\npool = 'defalt'", "did you mean 'default'"),
        ("[handlers.h]\ncommand = ['ls']\nuser = 'no-such-user'", "no user"),
        (WARM + "[handlers.h]\npool = 'app'\ncommand = ['ls']", "warm pool"),
        ("[handlers.echo]\ncommand = ['ls']", "built into the daemon"),
        (
            "[schedules.s]\nhandler = 'noop'\ncron = '61 * * * *'",
            ":3: schedules.s.cron: the minute must be from 0 to 59",
        ),
        ("[schedules.s]\nhandler = 'noop'\ncron = '@daily'\ntimezone = 'Mars/Base'", "not a known time zone"),
        ("[schedules.s]\nhandler = 'nop'\ncron = '@daily'", "did you mean 'noop'"),
        ("[handlers.h]\ncommand = ['ls', '{{x}}']\n[schedules.s]\nhandler = 'h'\ncron = '@daily'", "'x' is missing"),
    ],
)
def test_a_bad_config_names_file_line_and_key(site, text, words):
    error = check(site, text, status=2).err
    assert str(site.config) in error and words in error
    assert not site.state.exists()


def test_a_file_as_windows_saves_it_reads_as_a_clean_one(site):
    assert (
        check(site, '\ufeff# a comment\r\n\r\nsocket = "s"  \r\n[pools.a]', "--print-socket").out
        == f"{site.folder}/s\n"
    )


@pytest.mark.parametrize("path", ["systemd/poold.toml", "deploy/container.toml"])
def test_the_configs_that_ship_are_valid(site, path):
    assert "is valid" in site.run(BIN / "poold", "--check", "--config", ROOT / path).out


def test_a_flag_beats_a_variable_which_beats_the_file(site):
    def socket(*flags, **env):
        return check(site, 'socket = "file"', "--print-socket", *flags, env=env, cwd="/tmp").out.strip()

    assert (socket(), socket(POOLD_SOCKET="variable")) == (f"{site.folder}/file", "/tmp/variable")
    assert socket("--socket", "flag", POOLD_SOCKET="variable") == "/tmp/flag"
    assert "POOLD_KEEP: 'x' is not a duration" in check(site, "", env={"POOLD_KEEP": "x"}, status=2).err
    assert "--log-limit: " in check(site, "", "--log-limit", "x", status=2).err
    site.run(BIN / "poold", "--config", "missing.toml", status=2)


def test_a_named_config_turns_exec_off(site):
    site.configure("")
    site.ctl("start", env={"POOLD_CONFIG": str(site.config)})
    assert "allow_exec" in site.ctl("submit", "--", "true", status=4).err
    assert "exec" not in site.ctl("handlers").out


def test_workers_default_to_the_cpus_that_the_daemon_may_use(site):
    rpc = site.start(preexec_fn=lambda: os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1]))
    assert rpc.pool()["max_workers"] == 1


def test_a_bad_reload_leaves_the_old_config_and_a_good_one_applies(site):
    rpc = site.start('[handlers.h]\ncommand = ["echo", "old"]')
    site.configure('[handlers.h]\ncomand = ["echo", "new"]')
    assert "comand: unknown key" in site.ctl("reload", status=4).err
    site.process.send_signal(signal.SIGHUP)
    until(lambda: "the old config stays in force" in site.log())
    assert site.ctl("submit", "-w", "h").out == "old\n"

    site.configure('[handlers.h]\ncommand = ["echo", "new"]\n[handlers.added]\ncommand = ["true"]')
    site.process.send_signal(signal.SIGHUP)
    until(lambda: "added" in site.ctl("handlers").out)
    assert rpc.output(rpc.submit("h")) == b"new\n"


def test_a_job_is_blocked_while_its_handler_is_gone_and_follows_it_to_another_pool(site):
    rpc = site.start('[handlers.h]\ncommand = ["true"]')
    rpc("pause", pool="default")
    rpc.submit("h")
    site.configure("")
    rpc("reload")
    assert rpc.state(1) == "blocked" and "left the config" in site.ctl("show", 1).out
    assert site.stop("wait") == {"left": 1}
    rpc = site.start()
    site.configure('[pools.new]\n[handlers.h]\ncommand = ["true"]\npool = "new"')
    rpc("reload")
    assert rpc.finished(1)["pool"] == "new"
    assert (rpc.pool("new")["succeeded"], rpc.pool()["blocked"], rpc.pool()["queued"]) == (1, 0, 0)


def test_logs_can_be_json_and_say_nothing_of_a_success_or_of_args(site):
    import json

    rpc = site.start('log_format = "json"')
    rpc.run("echo", "private")
    rpc.run("exec", {"argv": ["false", "private"]})
    site.stop()
    lines = [json.loads(line) for line in site.log().splitlines()]
    assert [(line["job"], line["handler"], line["level"]) for line in lines if "job" in line] == [(2, "exec", "warn")]
    assert "private" not in site.log()
