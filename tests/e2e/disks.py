"""Disks that fail: by an order to SQLite's file layer, by filling up, and by losing power."""

import fcntl
import mmap
import os
import struct
import subprocess
from pathlib import Path

from harness import BIN, until

TEST_DAEMON = BIN / "test-daemon"
FOREVER = 1 << 62


class FaultyDisk:
    """Controls tests/support/faulty_disk.cpp."""

    def __init__(self, folder):
        path = folder / "faults"
        path.write_bytes(bytes(32))
        with open(path, "r+b") as file:
            self._numbers = memoryview(mmap.mmap(file.fileno(), 32)).cast("q")
        self.env = {"FAULTY_DISK": str(path)}

    def fail(self, after, count):
        """`count` writes and syncs, once `after` more have gone well."""
        self._numbers[1] = self._numbers[0] + after + 1
        self._numbers[2] = self._numbers[1] + count - 1

    def has_failed(self):
        return self._numbers[0] >= self._numbers[1]

    def heal(self):
        self._numbers[2] = 0

    def skip_syncs(self):
        self._numbers[3] = 1


class LoopDisk:
    """A file system in an image, mounted only in a namespace that ends with this object's process."""

    def __init__(self, folder, megabytes):
        self._image = folder / "image"
        self.path = folder / "mount"
        self.path.mkdir()
        subprocess.run(["truncate", "-s", f"{megabytes}M", self._image], check=True)
        subprocess.run(["mkfs.ext4", "-q", "-m0", self._image], check=True)
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", "echo; read x"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._holder.stdout.readline()
        self.enter = ["nsenter", f"--mount=/proc/{self._holder.pid}/ns/mnt", f"--wd={folder}"]
        self.outside = Path(f"/proc/{self._holder.pid}/root{self.path}")
        self._mount()

    def _mount(self):
        subprocess.run([*self.enter, "mount", "-o", "loop,commit=300", self._image, self.path], check=True)

    def cut_power(self):
        """Whatever has not been synced is lost. Call `restore_power` once nothing uses the disk."""
        shut_down, without_flush = 0x8004587D, 2
        descriptor = os.open(self.outside, os.O_RDONLY)
        try:
            device = os.fstat(descriptor).st_dev
            backing = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file")
            assert backing.read_text().strip() == str(self._image), "that is not the test's own disk"
            fcntl.ioctl(descriptor, shut_down, struct.pack("I", without_flush))
        finally:
            os.close(descriptor)

    def restore_power(self):
        # A process that was killed keeps its files for a moment after it can no longer be found.
        until(lambda: subprocess.run([*self.enter, "umount", self.path]).returncode == 0)
        self._mount()

    def fill(self):
        descriptor = os.open(self.outside / "filler", os.O_WRONLY | os.O_CREAT)
        size, step = 0, 1 << 24
        while step >= 1024:
            try:
                os.posix_fallocate(descriptor, size, step)
                size += step
            except OSError:
                step //= 4
        os.close(descriptor)

    def make_room(self):
        (self.outside / "filler").unlink()

    def close(self):
        self._holder.communicate(b"\n")
