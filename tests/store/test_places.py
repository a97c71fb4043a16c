"""The lock of a run's folder, on a file system without `flock`."""

import errno
import shutil

import pytest

import distfrag
from distfrag.store import folder, places

fcntl = pytest.importorskip("fcntl")


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], autouse=True)
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, "no flock")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(places, "_FILE_LEASE", 0.6)


def test_a_second_driver_is_refused(tmp_path):
    with folder.claim(tmp_path):
        assert not folder.inspect(tmp_path).stages
        with pytest.raises(distfrag.InputError, match="Another distfrag"), folder.claim(tmp_path):
            pass


def test_a_lock_that_nobody_renews_is_taken_over(tmp_path):
    """The copy is what a driver leaves if it is killed on another node: its process seems alive."""
    with places.lock(tmp_path / "run"):
        shutil.copytree(tmp_path / "run", tmp_path / "left")
    with folder.claim(tmp_path / "left") as store:
        store.check()
    assert not (tmp_path / "run").exists()
