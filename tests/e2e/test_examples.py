"""Everything in examples/, the demo, and the README's own lines."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest
from PIL import Image

from harness import BIN, ROOT


def start_example(site, name):
    site.config = ROOT / "examples" / name / "poold.toml"
    return site.start()


def test_thumbnails(site):
    start_example(site, "thumbnails")
    Image.new("RGB", (800, 400), "teal").save(site.folder / "cat.jpg")
    result = json.loads(site.ctl("submit", "--wait", "thumbnail", f"file={site.folder}/cat.jpg", "size:=200").out)
    assert Image.open(result["file"]).size == (200, 100)
    assert "is not an image" in site.ctl("submit", "--wait", "thumbnail", f"file={site.config}", status=1).err


def test_node(site):
    shutil.copytree(ROOT / "client/node", site.folder / "modules/poold")
    site.env |= {"NODE_PATH": str(site.folder / "modules"), "PATH": os.environ["PATH"]}
    rpc = start_example(site, "node")
    assert (
        rpc.run("checksum", {"file": str(site.config)})["result"]
        == hashlib.sha256(site.config.read_bytes()).hexdigest()
    )


def test_shell(site):
    rpc = start_example(site, "shell")
    assert "cannot be added" in rpc.run("sum", [1, "x"])["error"]
    assert site.ctl("submit", "--wait", "sum", "[1, 2, 3]").out == "6\n"


def test_php(site):
    rpc = start_example(site, "php")
    env = {**site.env, "POOLD_SOCKET": str(site.socket)}
    with subprocess.Popen(
        ["php", "-S", "127.0.0.1:0", "-t", site.config.parent], env=env, stderr=subprocess.PIPE
    ) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline().decode())[0]
            page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, b"name=-%24(id)").read()
        finally:
            server.terminate()
    assert b"Queued as job 1." in page and rpc.output(1) == b"Welcome, -$(id)\n"


@pytest.mark.release
def test_cpp_builds_against_the_installed_package(site):
    prefix = site.folder / "prefix"
    site.run("cmake", "--install", BIN.parent, "--prefix", prefix)
    site.run("cmake", "-G", "Ninja", "-S", ROOT / "examples/cpp", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    site.run("cmake", "--build", "build")
    site.start(program=site.folder / "build/my-daemon")
    assert site.run(prefix / "bin/poolctl", "submit", "--wait", "countdown", 2).out == '2\n1\n"lift-off"\n'
    assert site.ctl("submit", "--wait", "count_primes", 200_000).out == "17984\n"


def test_the_demo(site):
    assert re.search(r"All \d\d files are compressed", site.run(ROOT / "scripts/demo", env={"POOLD_BIN": str(BIN)}).out)


def test_the_readme_turns_a_python_function_into_a_handler(site):
    blocks = dict(re.findall(r"```(python|toml)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL))
    (site.folder / "tasks.py").write_text(blocks["python"])
    site.start(blocks["toml"])
    assert site.ctl("submit", "--wait", "greet", "name=world").out == '"Hello, world"\n'
