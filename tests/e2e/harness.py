"""The real binaries, and the means to wait on what they do."""

import base64
import contextlib
import itertools
import json
import os
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import jsonschema

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("POOLD_TEST_BIN", ROOT / "build/release/bin")).resolve()
FAKES = Path(__file__).parent / "fakes"
PATIENCE = int(os.environ.get("POOLD_TEST_PATIENCE", "60"))
OPENRPC = json.loads((ROOT / "proto/openrpc.json").read_text())


def _validator(schema):
    return jsonschema.Draft7Validator({"allOf": [schema], "components": OPENRPC["components"]})


RESULTS = {method["name"]: _validator(method["result"]["schema"]) for method in OPENRPC["methods"]}
SCHEMAS = {name: _validator(schema) for name, schema in OPENRPC["components"]["schemas"].items()}


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(f"{error['data']['kind']}: {error['message']}")
        self.kind = error["data"]["kind"]
        self.code = error["code"]
        self.message = error["message"]


def data_of(value):
    return base64.b64decode(value["base64"]) if isinstance(value, dict) else value.encode()


class Rpc:
    """A raw connection. Every reply of a usual size is held against the OpenRPC description."""

    def __init__(self, where):
        """`where` is a path, or a socket that is connected."""
        self.socket = where if isinstance(where, socket.socket) else socket.socket(socket.AF_UNIX)
        if self.socket is not where:
            self.socket.connect(str(where))
        self.socket.settimeout(PATIENCE)
        self.reader = self.socket.makefile("rb")
        self.methods = {}
        self.replies = {}
        self.notifications = []

    def send(self, method, /, **params):
        number = len(self.methods) + 1
        self.methods[number] = method
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n")
        return number

    def write(self, text):
        self.socket.sendall(text.encode() if isinstance(text, str) else text)

    def line(self):
        line = self.reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("the daemon closed the connection")
        return line

    def ask(self, text):
        self.write(text + ("\n" if isinstance(text, str) else b"\n"))
        return json.loads(self.line())

    def receive(self):
        line = self.line()
        message = json.loads(line)
        if "method" in message:
            SCHEMAS["Notification." + message["method"]].validate(message["params"])
            self.notifications.append(message)
            return
        self.replies[message["id"]] = message
        if "error" in message:
            SCHEMAS["Error"].validate(message["error"])
        elif len(line) < 20_000 and len(self.methods) < 200:
            RESULTS[self.methods[message["id"]]].validate(message["result"])

    def result(self, number):
        while number not in self.replies:
            self.receive()
        reply = self.replies.pop(number)
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def __call__(self, method, /, **params):
        return self.result(self.send(method, **params))

    def event(self):
        """The params of the next notification."""
        while not self.notifications:
            self.receive()
        return self.notifications.pop(0)["params"]

    def is_answered(self, number):
        """As of a later request's round trip through the store."""
        self("list", limit=1)
        return number in self.replies

    def refusal(self, method, /, **params):
        try:
            result = self(method, **params)
        except RpcError as error:
            return error
        raise AssertionError(f"{method} was not refused: {result}")

    def submit(self, handler, args=None, **options):
        return self("submit", handler=handler, args=args, **options)["id"]

    def run(self, handler, args=None, **options):
        return self("submit", handler=handler, args=args, wait=True, **options)

    def shell(self, script, **options):
        return self.submit("exec", {"argv": ["sh", "-c", script]}, **options)

    def finished(self, job_id):
        self("wait", ids=[job_id])
        return self("get", id=job_id)

    def state(self, job_id):
        return self("get", id=job_id)["state"]

    def pool(self, name="default"):
        return self("status")["pools"][name]

    def jobs(self, **filters):
        found, after = [], 0
        while after is not None:
            page = self("list", after=after, limit=10_000, **filters)
            found += page["jobs"]
            after = page["next"]
        return found

    def output(self, job_id, stream="stdout", **options):
        data, piece = b"", {"next": 0, "eof": False}
        while not piece["eof"]:
            piece = self("logs", id=job_id, stream=stream, offset=piece["next"], follow=True, **options)
            data += data_of(piece["data"])
        return data

    def close(self):
        self.reader.close()
        self.socket.close()


def until(condition):
    """For the few changes that the daemon has no event for, such as a worker retiring."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came about"
        select.select([], [], [], 0.01)
    return value


def shifted_by(seconds):
    """The environment for a daemon whose wall clock is so far ahead. Not for one with a sanitizer."""
    return {"LD_PRELOAD": str(BIN / "libshifted-clock.so"), "CLOCK_SHIFT": str(round(seconds))}


# Below the kernel's own range, in which any outgoing connection could take a port before its server does.
PORTS = itertools.count(20000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))


def free_port():
    for port in PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def read_line(descriptor):
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([descriptor], [], [], PATIENCE)[0], "nothing was written"
        byte = os.read(descriptor, 1)
        if not byte:
            break
        line += byte
    return line.decode()


def proc_status(pid, field):
    for line in Path(f"/proc/{pid}/status").read_text().splitlines():
        if line.startswith(field + ":"):
            return line.split()[1]
    raise KeyError(field)


def is_alive(pid):
    try:
        return proc_status(pid, "State") != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Gate:
    """Jobs that say that they have started, and then wait to be released."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        os.mkfifo(folder / "started")
        self._started = os.open(folder / "started", os.O_RDWR)
        self._fifos = {}
        self.pids = {}
        fifo = f"{folder}/$POOLD_JOB_ID.$$"
        self.script = f"mkfifo {fifo}; echo $POOLD_JOB_ID $$ > {folder}/started; read code < {fifo}; exit $code"
        self.args = {"argv": ["sh", "-c", self.script]}
        self.command = json.dumps(self.args["argv"])

    def started(self, count=None):
        if count is not None:
            return [self.started() for _ in range(count)]
        text, pid = read_line(self._started).split()
        job_id = int(text) if text.isdigit() else text
        self.pids[job_id] = int(pid)
        return job_id

    def has_news(self):
        return bool(select.select([self._started], [], [], 0)[0])

    def release(self, *ids, code=0):
        for job_id in ids:
            assert is_alive(self.pids[job_id])
            (self.folder / f"{job_id}.{self.pids[job_id]}").write_text(f"{code}\n")

    def close(self):
        os.close(self._started)


class Site:
    """A home folder with a daemon's state, config and socket in it."""

    def __init__(self, folder):
        self.folder = folder
        self.state = folder / ".local/state/poold"
        self.socket = self.state / "poold.sock"
        self.config = folder / "poold.toml"
        self.log_file = folder / "daemon.log"
        self.env = {
            "HOME": str(folder),
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(ROOT / "client/python"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "POOLD_TEST_SITE": str(folder),
        }
        self.process = None
        self._connections = []

    def configure(self, text):
        self.config.write_text(text)

    def start(self, config=None, *flags, env=None, program=BIN / "poold", wrapper=(), **popen):
        if config is not None or not self.config.exists():
            self.configure(config or "")
        ready, tell = os.pipe()
        with open(self.log_file, "ab") as log:
            self.process = subprocess.Popen(
                [*wrapper, program, "--config", self.config, "--allow-exec=true", f"--ready-fd={tell}", *flags],
                **{"stderr": log, "start_new_session": True, **popen},
                env={**self.env, **(env or {})},
                pass_fds=[tell],
                stdin=subprocess.DEVNULL,
            )
        os.close(tell)
        line = read_line(ready)
        os.close(ready)
        assert line == "ready\n", self.log()
        return self.connect()

    def connect(self):
        self._connections.append(Rpc(self.socket))
        return self._connections[-1]

    def stop(self, mode="finish"):
        with contextlib.closing(Rpc(self.socket)) as rpc:
            result = rpc("stop", mode=mode)
        status = self.exit_status()
        assert status == 0, f"exit status {status}\n{self.log()}"
        return result

    def exit_status(self):
        process, self.process = self.process, None
        return process.wait(PATIENCE)

    def kill(self):
        self.process.kill()
        assert self.exit_status() == -signal.SIGKILL, self.log()

    def restart(self, config=None):
        self.stop()
        return self.start(config)

    def crash(self, config=None):
        self.kill()
        return self.start(config)

    def log(self):
        logs = [path for path in (self.log_file, self.state / "poold.log") if path.exists()]
        return "".join(path.read_text(errors="replace") for path in logs)

    def run(self, program, *arguments, status=0, env=None, **options):
        options.setdefault("cwd", self.folder)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = [program, *(word if isinstance(word, bytes) else str(word) for word in arguments)]
        done = subprocess.run(
            command, env={**self.env, **(env or {})}, capture_output=True, timeout=4 * PATIENCE, **options
        )
        assert done.returncode == status, done
        done.out = done.stdout.decode(errors="replace")
        done.err = done.stderr.decode(errors="replace")
        return done

    def ctl(self, *arguments, **options):
        return self.run(BIN / "poolctl", *arguments, **options)

    def ctl_json(self, *arguments, **options):
        return json.loads(self.ctl("--json", *arguments, **options).stdout)

    def spawn_ctl(self, *arguments, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
        return subprocess.Popen(
            [BIN / "poolctl", *map(str, arguments)],
            env=self.env,
            cwd=self.folder,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **{**pipes, **options},
        )

    @contextlib.contextmanager
    def serving(self, *command, log="server.log"):
        """Runs another program, such as a server, for as long as a test needs it."""
        with open(self.folder / log, "ab") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def processes(self):
        """Those that this site's own commands led to, by a variable that only they were given."""
        mark = f"POOLD_TEST_SITE={self.folder}".encode()
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if mark in (entry / "environ").read_bytes().split(b"\0") and is_alive(entry.name):
                    found.append(int(entry.name))
            except OSError:
                pass
        return found

    def kill_processes(self):
        found = self.processes()
        for pid in found:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return found

    def close(self):
        try:
            if self.process is not None:
                self.stop("now")
            elif self.socket.is_socket() and self.processes():  # One that poolctl started.
                self.connect()("stop", mode="now")
            for connection in self._connections:
                connection.close()
            until(lambda: not self.processes())
        finally:
            self.kill_processes()
        assert "Sanitizer" not in self.log() and "runtime error" not in self.log(), self.log()
