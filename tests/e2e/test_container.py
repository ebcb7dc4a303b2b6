"""The image, under a real container engine."""

import json
import os
import shutil

import pytest

from harness import BIN, ROOT, until
from rigs import Engine, debian_tree, run

pytestmark = [pytest.mark.deploy, pytest.mark.root]


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("containers")
    run("tar", "-C", debian_tree("base", ""), "-cf", folder / "base.tar", ".")
    made = Engine(folder)
    try:
        made.podman("import", folder / "base.tar", "localhost/base")
        options = ["--build-arg", "BASE=localhost/base"]
        if not os.environ.get("POOLD_TEST_FULL_IMAGE"):  # Compiling it all again would take minutes.
            run(ROOT / "scripts/bundle", BIN, folder / "built/opt/poold")
            options += ["--build-context", f"build={folder}/built"]
        made.build("localhost/poold", *options, ROOT)
        yield made
    finally:
        made.close()
        shutil.rmtree(folder)


def test_it_serves_an_app_of_another_uid_and_drains_on_term(engine):
    shared = ["-v", "socket:/run/poold"]
    engine.start("-d", "--name", "sidecar", *shared, "-v", "state:/var/lib/poold", "localhost/poold")
    until(lambda: engine.podman("healthcheck", "run", "sidecar", status=None) == "")
    status = json.loads(engine.podman("exec", "sidecar", "poolctl", "status", "--json"))
    assert status["pid"] == 1 and engine.podman("exec", "sidecar", "id", "-u") == "10001\n"

    app = ["--rm", "--user", "1000", *shared, "--entrypoint", "sh"]
    assert "socket's group" in engine.start(*app, "localhost/poold", "-c", "poolctl status", status=3)
    engine.podman("exec", "sidecar", "poolctl", "pause")
    script = """yes '{"ms": 20}' | head -n 20 | poolctl map --detach sleep; poolctl submit -- true"""
    assert "only the daemon's user" in engine.start(
        *app, "--group-add", "10001", "localhost/poold", "-c", script, status=4
    )

    engine.podman("kill", "--signal", "TERM", "sidecar")
    assert engine.podman("wait", "sidecar") == "0\n"
    engine.start("-d", "--name", "again", "-v", "state:/var/lib/poold", "localhost/poold")
    until(lambda: engine.podman("healthcheck", "run", "again", status=None) == "")
    assert (
        json.loads(engine.podman("exec", "again", "poolctl", "status", "--json"))["pools"]["default"]["succeeded"] == 20
    )


def test_its_folder_works_in_a_root_that_has_only_busybox(engine, tmp_path):
    (tmp_path / "bin").mkdir()
    shutil.copy(shutil.which("busybox"), tmp_path / "bin")
    for applet in ("sh", "env"):
        (tmp_path / "bin" / applet).symlink_to("busybox")
    (tmp_path / "Dockerfile").write_text(
        "FROM scratch\nCOPY bin /bin\nCOPY --from=localhost/poold /opt/poold /opt/poold\nENV PATH=/bin:/opt/poold/bin HOME=/tmp\n"
    )
    engine.build("localhost/bare", tmp_path)
    output = engine.start("--rm", "localhost/bare", "sh", "-ec", "poolctl submit --wait -- env; poolctl stop")
    assert "POOLD_JOB_ID=1" in output and "LD_" not in output.replace("POOLD_", "")
