import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import Gate, Site
from nats import Network


@pytest.fixture
def site():
    # Not tmp_path, whose parents are closed to the other users that some tests act as.
    folder = Path(tempfile.mkdtemp(prefix="poold-test-")).resolve()
    made = Site(folder)
    try:
        yield made
        made.close()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def gate(site):
    made = Gate(site.folder / "gate")
    yield made
    made.close()


@pytest.fixture
def rpc(site):
    """A connection to a daemon whose default pool has two workers."""
    return site.start("[pools.default]\nmax_workers = 2\n")


@pytest.fixture
def network(site):
    made = Network(site)
    yield made
    made.close()


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI: {report.longrepr}"
