"""Clients that note the fate of each request, faults that strike meanwhile, and the reckoning afterwards."""

import json
import os
import random
import select
import signal
import subprocess
import threading
from collections import Counter
from dataclasses import dataclass

from disks import TEST_DAEMON
from harness import FAKES, Rpc, RpcError, until

# A job holds a lock on its token, its serial value and its slot, so that the jobs themselves find any overlap.
SCRIPT = """
exec 7> "locks/$1" 8> "locks/$4" 9> "locks/slot$POOLD_SLOT"
{ flock -n 7 && flock -n 8 && flock -n 9 && test "$POOLD_SLOT" -lt 3; } || echo "overlap $1 0" >> trace
echo "run $1 0" >> trace
echo "$1"; sleep "$2"; exit "$3"
"""
CONFIG = f"""
log_level = "error"
[pools.default]
max_workers = 3
[pools.native]
[pools.app]
worker = ["python3", "{FAKES}/traced_job.py"]
max_workers = 1
worker_concurrency = 4
[handlers.warm]
pool = "app"
[handlers.command]
command = {json.dumps(["sh", "-c", SCRIPT, "sh", "{{token}}", "{{seconds}}", "{{fail}}", "{{lock}}"])}
"""
FINAL = ("succeeded", "failed", "cancelled")


@dataclass
class Entry:
    handler: str
    options: dict
    fate: str = "unknown"
    id: int = 0
    reported: str = ""


class Ledger:
    def __init__(self, site, seed, disk=None, env=None):
        self.site, self.disk, self.env = site, disk, env
        self.choose = random.Random(seed)
        self.entries = {}
        self.ids = []
        self.struck = Counter()
        self._turn = threading.Condition()
        self._answers = 0
        self._is_over = False
        site.socket = site.folder / "socket"
        site.configure(CONFIG)
        (site.folder / "locks").mkdir()
        (site.folder / "trace").touch()
        self._flags = ["--socket", site.socket, *(["--state-dir", disk.path / "state"] if disk else [])]
        self._wrapper = disk.enter if disk else []

    def start(self):
        self.site.start(
            None, *self._flags, program=TEST_DAEMON, wrapper=self._wrapper, env=self.env, cwd=self.site.folder
        ).close()

    def run(self, faults):
        self.start()
        clients = [
            threading.Thread(target=self._submit_until_over, args=[random.Random(self.choose.random())])
            for _ in range(4)
        ]
        for client in clients:
            client.start()
        try:
            for fault in faults:
                self._let_work_pass()
                getattr(self, fault)()
                self.struck[fault] += 1
        finally:
            self._is_over = True
            for client in clients:
                client.join()

    def _let_work_pass(self):
        with self._turn:
            enough = self._answers + self.choose.randint(1, 40)
            assert self._turn.wait_for(lambda: self._answers >= enough, 60), "the daemon answers nothing"
        select.select([], [], [], self.choose.random() / 500)  # So that it strikes anywhere in a commit.

    # The faults.

    def kill(self):
        self.site.kill()
        self.start()

    def kill_during_recovery(self):
        self.site.kill()
        command = [*self._wrapper, TEST_DAEMON, "--config", self.site.config, "--allow-exec", *self._flags]
        doomed = subprocess.Popen(command, env=self.site.env, cwd=self.site.folder, stderr=subprocess.DEVNULL)
        select.select([], [], [], self.choose.random() / 30)
        doomed.kill()
        doomed.wait()
        self.start()

    def kill_worker(self):
        for pid in self.site.processes():
            try:
                if b"traced_job" in open(f"/proc/{pid}/cmdline", "rb").read():
                    os.kill(pid, signal.SIGKILL)
            except (FileNotFoundError, ProcessLookupError):
                pass

    def power_cut(self):
        self.site.process.send_signal(signal.SIGSTOP)  # A machine without power gives no more answers.
        self.disk.cut_power()
        self.site.kill()
        until(lambda: not self.site.kill_processes())
        self.disk.restore_power()
        self.start()

    def full_disk(self):
        self.disk.fill()
        self._let_work_pass()
        self.disk.make_room()

    def stop(self):
        self.site.stop(self.choose.choice(["finish", "wait", "now"]))
        self.start()

    def reload(self):
        self.site.process.send_signal(signal.SIGHUP)

    # The clients.

    def _submit_until_over(self, choose):
        while not self._is_over:
            try:
                rpc = Rpc(self.site.socket)
            except OSError:
                select.select([], [], [], 0.005)
                continue
            try:
                while not self._is_over:
                    self._submit_some(rpc, choose)
            except OSError:
                pass
            finally:
                rpc.close()

    def _new_job(self, choose, handler, options):
        token = f"t{choose.getrandbits(64):x}"
        self.entries[token] = Entry(handler, options)
        args = {
            "token": token,
            "seconds": choose.choice([0, 0, 0.01]),
            "fail": int(choose.random() < 0.1),
            "lock": options.get("serial", token + "-"),
        }
        if handler == "exec":
            return token, {"argv": ["sh", "-c", SCRIPT, "sh", *map(str, args.values())]}
        return token, args if handler in ("command", "warm") else token

    def _options(self, choose, handler):
        chances = {
            "retries": (0.2, 1),
            "priority": (0.2, choose.randint(-1, 1)),
            "delay": (0.1, 0.02),
            "serial": (0.1, f"serial{choose.randint(0, 3)}"),
            "batch": (0.2, "batch"),
            "timeout": (0.05, 0.008),
            "after": (0.1 if self.ids else 0, self.ids[-2:]),
            "on_interrupt": (0.2, "fail"),
        }
        options = {name: value for name, (chance, value) in chances.items() if choose.random() < chance}
        return {**options, "backoff": 0.005, **({"pool": "native"} if handler.startswith("record") else {})}

    def _submit_some(self, rpc, choose):
        handler = choose.choice(["exec", "command", "warm", "record", "record", "record_blocking"])
        options = self._options(choose, handler)
        many = handler == "record" and choose.random() < 0.5
        tokens, args = zip(
            *(self._new_job(choose, handler, options) for _ in range(choose.randint(2, 30) if many else 1))
        )
        try:
            if many:
                ids = rpc("submit_many", handler=handler, args=args, **options)["ids"]
            else:
                ids = [rpc.submit(handler, args[0], **options, **({"key": tokens[0]} if choose.random() < 0.2 else {}))]
        except RpcError:
            ids = []
        for token in tokens:
            self.entries[token].fate = "acknowledged" if ids else "refused"
        for token, job_id in zip(tokens, ids):
            self.entries[token].id = job_id
        self.ids += ids
        with self._turn:
            self._answers += 1
            self._turn.notify_all()
        if ids and choose.random() < 0.4:
            self._follow(rpc, choose, self.entries[tokens[-1]])

    @staticmethod
    def _follow(rpc, choose, entry):
        try:
            if choose.random() < 0.1:
                rpc("cancel", ids=[entry.id])
            counts = rpc("wait", ids=[entry.id], timeout=1)
            entry.reported = next(state for state in FINAL if counts[state])
        except RpcError:
            pass

    # The reckoning.

    def broken_promises(self):
        rpc = self.site.connect()
        rpc.socket.settimeout(None)
        rpc("wait", timeout="20m")
        jobs = {job["id"]: job for job in rpc.jobs()}
        trace = [line.split() for line in (self.site.folder / "trace").read_text().splitlines()]
        runs = Counter(token for event, token, _ in trace if event == "run")

        broken = [f"overlap: {token}" for event, token, _ in trace if event == "overlap"]
        broken += [f"id used again: {job_id}" for job_id, count in Counter(self.ids).items() if count > 1]
        for token, entry in self.entries.items():
            if entry.fate == "refused" and runs[token]:
                broken.append(f"refused job ran: {token}")
            if entry.fate == "acknowledged":
                broken += [
                    f"{fault}: job {entry.id}" for fault in self._faults_of(rpc, token, entry, jobs, runs[token])
                ]
        return broken

    @staticmethod
    def _faults_of(rpc, token, entry, jobs, runs):
        job = jobs.get(entry.id)
        if job is None or token not in json.dumps(job["args"]):
            yield "lost"
            return
        if job["state"] not in FINAL or entry.reported not in ("", job["state"]):
            yield "outcome changed"
        if (entry.handler == "exec" or "on_interrupt" in entry.options) and runs > 1 + entry.options.get("retries", 0):
            yield "ran twice"
        if job["state"] != "succeeded":
            return
        if runs == 0:
            yield "succeeded without running"
        if any(jobs.get(parent, job)["state"] != "succeeded" for parent in entry.options.get("after", [])):
            yield "ran although its parent did not succeed"
        if entry.handler == "warm" and job["result"] != token:
            yield "wrong result"
        if entry.handler in ("exec", "command") and rpc.output(entry.id) != f"{token}\n".encode():
            yield "wrong output"

    def summary(self):
        fates = Counter(entry.fate for entry in self.entries.values())
        return f"faults {dict(self.struck)}; jobs {dict(fates)}"
