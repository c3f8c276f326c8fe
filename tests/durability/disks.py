"""A small ext4 file system in a loop file, which a test may fill or cut the power of."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.programs import need


class LoopDisk:
    def __init__(self, folder, mebibytes):
        need("mkfs.ext4", "mount", "losetup")
        self._image, self.root = folder / "disk.img", folder / "disk"
        self.data = self.root / "data"
        self.root.mkdir()
        with self._image.open("wb") as image:
            image.truncate(mebibytes * 2**20)
        # Nothing is kept back for root, who runs the tests, so that a full disk is really full.
        run("mkfs.ext4", "-q", "-m0", "-b4096", "-Elazy_itable_init=0", self._image)

    def __enter__(self):
        try:
            self._mount()
        except subprocess.CalledProcessError as error:
            stop = pytest.fail if os.environ.get("PREFIXWATCH_TEST_STRICT") else pytest.skip
            stop(f"cannot mount a loop file: {error.stderr}")
        return self

    def __exit__(self, *_):
        run("umount", "--lazy", self.root)
        self._image.unlink()

    def fill(self, blocks_left=0):
        """Takes all the room that is left, and returns the file that holds it."""
        assert self.root.is_mount()
        filler = self.root / "filler"
        with filler.open("ab", buffering=0) as file:
            # A sync frees some room that the file system had set aside, so it takes several rounds.
            for size in (2**20, 2**12, 2**12, 2**12):
                with suppress(OSError):
                    while file.write(bytes(size)):
                        pass
                os.fsync(file.fileno())
            while os.statvfs(self.root).f_bavail < blocks_left:
                file.truncate(filler.stat().st_size - 2**12)
                run("sync", "--file-system", self.root)
        return filler

    def cut_power(self, process):
        """Kills the process, and keeps only what had reached the device by then."""
        process.send_signal(signal.SIGSTOP)
        copy = self._image.with_suffix(".cut")
        device = run("losetup", "--noheadings", "-ONAME", "--associated", self._image).strip()
        counters = Path("/sys/block", Path(device).name, "stat")
        # A copy takes time, so it shows one moment only if nothing was written meanwhile.
        before = None
        while before != (before := counters.read_text().split()[4:9]):
            run("cp", "--sparse=always", self._image, copy)
        process.kill()
        process.wait()
        run("umount", self.root)
        copy.replace(self._image)
        self._mount()

    def _mount(self):
        # ext4 would otherwise commit every five seconds, which hides a missing sync.
        run("mount", "-o", "loop,commit=600", self._image, self.root)


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
