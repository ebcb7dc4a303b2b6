"""The promises, under a mixed load and random faults. scripts/torture runs the long form."""

import os
import random

import pytest

from disks import FaultyDisk, LoopDisk
from ledger import Ledger

SEED = int(os.environ.get("POOLD_LEDGER_SEED", "1"))
KILLS = int(os.environ.get("POOLD_LEDGER_KILLS", "20"))
CUTS = int(os.environ.get("POOLD_LEDGER_CUTS", "6"))


@pytest.fixture
def disk(site):
    made = LoopDisk(site.folder, 256)
    yield made
    if site.process is not None:
        site.stop("now")
    made.close()


def shuffled(**counts):
    faults = [fault for fault, count in counts.items() for _ in range(count)]
    random.Random(SEED).shuffle(faults)
    return faults


def test_kills_stops_and_reloads_break_no_promise(site):
    ledger = Ledger(site, SEED)
    some = max(KILLS // 10, 3)
    ledger.run(shuffled(kill=KILLS, kill_during_recovery=some, kill_worker=some, stop=some, reload=some))
    print(ledger.summary())
    assert ledger.broken_promises() == [] and len(ledger.ids) > KILLS


@pytest.mark.root
def test_power_cuts_and_a_full_disk_break_no_promise(site, disk):
    ledger = Ledger(site, SEED, disk)
    ledger.run(shuffled(power_cut=CUTS, full_disk=max(CUTS // 4, 2), kill=CUTS // 4))
    print(ledger.summary())
    assert ledger.broken_promises() == [] and len(ledger.ids) > CUTS


@pytest.mark.root
def test_the_ledger_finds_the_loss_when_the_sync_is_taken_out(site, disk):
    faulty = FaultyDisk(site.folder)
    ledger = Ledger(site, SEED, disk, faulty.env)
    ledger.start()
    site.stop()
    faulty.skip_syncs()
    ledger.run(["reload", "reload", "power_cut"])
    assert any(fault.startswith("lost") for fault in ledger.broken_promises())
