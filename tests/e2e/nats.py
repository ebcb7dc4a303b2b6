"""Real NATS servers on loopback, and daemons that share a pool through them."""

import base64
import binascii
import contextlib
import json
import signal
import socket
import subprocess
import threading
import time

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness import FAKES, PATIENCE, Site, free_port, until


class Server:
    def __init__(self, site, name="nats", config=""):
        self.site, self.name, self.port = site, name, free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.store = site.folder / name
        self.config = config
        self.process = None

    def start(self):
        path = self.site.folder / f"{self.name}.conf"
        path.write_text(
            f'server_name: {self.name}\nlisten: "127.0.0.1:{self.port}"\njetstream {{ store_dir: "{self.store}" }}\n{self.config}'
        )
        with open(self.site.folder / f"{self.name}.log", "ab") as log:
            self.process = subprocess.Popen(["/usr/sbin/nats-server", "-c", path], env=self.site.env, stderr=log)
        until(self._listens)
        return self

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self, how=signal.SIGKILL):
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait(PATIENCE)
            self.process = None

    def request(self, subject, body=""):
        """The answer, or None if none comes at once."""
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
        with socket.create_connection(("127.0.0.1", self.port), timeout=2) as connection, connection.makefile(
            "rb"
        ) as reader:
            connection.sendall(
                b"CONNECT {}\r\nSUB answer 1\r\nPUB %s answer %d\r\n%s\r\n" % (subject.encode(), len(body), body)
            )
            with contextlib.suppress(TimeoutError):
                for line in reader:
                    if line.startswith(b"MSG"):
                        return json.loads(reader.read(int(line.split()[-1])))
        return None

    def messages(self):
        """Each one's subject and body."""
        state = self.stream()["state"]
        for sequence in range(state["first_seq"], state["last_seq"] + 1):
            message = self.request("$JS.API.STREAM.MSG.GET.poold_work", {"seq": sequence})["message"]
            yield message["subject"], json.loads(base64.b64decode(message["data"]))

    def stream(self, pool="work"):
        return self.request(f"$JS.API.STREAM.INFO.poold_{pool}") or {}


class Relay(contextlib.ExitStack):
    """For one connection. It holds back each job's message for which `lets_pass(job)` is false, until `release`."""

    def __init__(self, server, lets_pass=lambda job: True, before_each=lambda line: None):
        super().__init__()
        self.held = []
        self._lets_pass, self._before_each = lets_pass, before_each
        self._lock = threading.Lock()
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._server = self.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        self.callback(self._server.shutdown, socket.SHUT_RDWR)
        self.url = f"nats://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._pass_down, daemon=True).start()

    def _pass_down(self):
        with self._listener.accept()[0] as client, contextlib.suppress(OSError):
            threading.Thread(target=self._pass_up, args=[client], daemon=True).start()
            while data := self._server.recv(65536):
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)

    def _pass_up(self, client):
        with client.makefile("rb") as reader, contextlib.suppress(OSError):
            for line in reader:
                self._before_each(line)
                rest = reader.read(int(line.split()[-1]) + 2) if line.startswith((b"PUB", b"HPUB")) else b""
                if line.startswith(b"HPUB poold.work.job ") and not self._lets_pass(
                    json.loads(rest.split(b"\r\n")[-2])
                ):
                    self.held.append(line + rest)
                else:
                    with self._lock:
                        self._server.sendall(line + rest)

    def release(self):
        with self._lock:
            self._server.sendall(b"".join(self.held))


class Network:
    """Servers and daemons, each daemon with a site of its own."""

    def __init__(self, site):
        self.site = site
        self.servers = []
        self.hosts = []

    def server(self, config=""):
        self.servers.append(Server(self.site, f"nats{len(self.servers)}", config))
        return self.servers[-1]

    def cluster(self):
        routes = [f"127.0.0.1:{free_port()}" for _ in range(3)]
        urls = json.dumps([f"nats://{route}" for route in routes])
        return [self.server(f'cluster {{ name: c, listen: "{route}", routes: {urls} }}').start() for route in routes]

    def host(self, pool="", rest="", url=None, connect=True, top="", flags=(), **options):
        """A daemon whose pool `work` is shared, as `host.rpc`."""
        host = Site(self.site.folder / f"host{len(self.hosts)}")
        host.folder.mkdir()
        self.hosts.append(host)
        url = url or ",".join(server.url for server in self.servers)
        host.rpc = host.start(f'{top}\n[pools.work]\nshared = "{url}"\n{pool}\n{rest}', *flags, **options)
        if connect:
            await_connection(host.rpc)
        return host

    def close(self):
        with contextlib.ExitStack() as all_of_them:
            for server in self.servers:
                all_of_them.callback(server.kill)
            for host in self.hosts:
                all_of_them.callback(host.close)


def await_connection(rpc):
    try:
        until(lambda: "problem" not in rpc.pool("work"))
    except AssertionError:
        raise AssertionError(rpc.pool("work")["problem"]) from None


def command_handler(name, *argv, **keys):
    options = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return f'[handlers.{name}]\npool = "work"\ncommand = {json.dumps(argv)}\n{options}'


WARM_POOL = f"worker = ['python3', '{FAKES}/library_worker.py']\n"


class Identity:
    """An NKey: of an operator, an account or a user."""

    PREFIXES = {"operator": 14, "account": 0, "user": 20}

    def __init__(self, kind):
        self.kind, self._key = kind, Ed25519PrivateKey.generate()
        raw, prefix = serialization.Encoding.Raw, self.PREFIXES[kind] << 3
        self.public = self._text(
            bytes([prefix]) + self._key.public_key().public_bytes(raw, serialization.PublicFormat.Raw)
        )
        seed = self._key.private_bytes(raw, serialization.PrivateFormat.Raw, serialization.NoEncryption())
        self.seed = self._text(bytes([18 << 3 | prefix >> 5, (prefix & 31) << 3]) + seed)

    @staticmethod
    def _text(data):
        return base64.b32encode(data + binascii.crc_hqx(data, 0).to_bytes(2, "little")).decode().rstrip("=")

    def vouch_for(self, other, **claims):
        def encode(data):
            return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).rstrip(b"=")

        body = {
            "iss": self.public,
            "sub": other.public,
            "iat": int(time.time()),
            "nats": {"type": other.kind, "version": 2, **claims},
        }
        signed = encode({"typ": "JWT", "alg": "ed25519-nkey"}) + b"." + encode(body)
        return (signed + b"." + encode(self._key.sign(signed))).decode()


def accounts():
    """A server's config that admits only one user, and the text of that user's credentials file."""
    operator, system, account, user = (Identity(kind) for kind in ("operator", "account", "account", "user"))
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = {**unlimited, **dict.fromkeys(["conn", "mem_storage", "disk_storage", "streams", "consumer"], -1)}
    preload = {system.public: operator.vouch_for(system), account.public: operator.vouch_for(account, limits=limits)}
    config = f"operator: {operator.vouch_for(operator)}\nsystem_account: {system.public}\nresolver: MEMORY\nresolver_preload: {json.dumps(preload)}"
    parts = {"NATS USER JWT": account.vouch_for(user, **unlimited), "USER NKEY SEED": user.seed}
    return config, "".join(
        f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n" for name, text in parts.items()
    )
