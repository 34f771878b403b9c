"""A save that is refused or that fails loses nothing."""

import errno
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from checkpoint_files import OPT, PARAMS, RUN

import optlab
from optlab.checkpoint import metadata


@pytest.fixture
def path(tmp_path):
    optlab.save(tmp_path / "run", *RUN)
    return tmp_path / "run"


def test_save_refuses_what_could_not_be_loaded_and_keeps_the_old_file(path, monkeypatch):
    before, (opt, params, state), deep = path.read_bytes(), RUN, np.ones(1)
    for _ in range(70):
        deep = [deep]
    sgd = optlab.create("sgd")
    for run, error, message in [
        ((opt, params | {"w": np.ones(5)}, state), ValueError, r"'w/m' has shape \(2, 3\).*\(5,\)"),
        ((optlab.create("lion"), params, state), ValueError, r"unknown entries .*'b/v'"),
        ((opt, params, opt.state_dict(state)), TypeError, "not an optimizer state"),
        ((params, opt, state), TypeError, "not a dict"),
        ((opt, params | {"note": "text"}, state), TypeError, "'note' is a str"),
        ((sgd, deep, sgd.init(deep)), ValueError, "depth limit"),
    ]:
        with pytest.raises(error, match=message):
            optlab.save(path, *run)
    monkeypatch.setattr(metadata, "MAX_BYTES", 999)
    with pytest.raises(ValueError, match="size limit"):
        optlab.save(path, *RUN)
    with pytest.raises(IsADirectoryError, match="not a regular file"):
        monkeypatch.undo()
        optlab.save(path.parent, *RUN)
    with pytest.raises(FileNotFoundError, match="folder"):
        optlab.save(path.parent / "absent" / "run", *RUN)
    assert path.read_bytes() == before and os.listdir(path.parent) == ["run"]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_full_disk_or_an_interrupt_leaves_only_the_old_file(path, monkeypatch, fault):
    def fail(descriptor):
        raise fault

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)) as caught:
        optlab.save(path, OPT, PARAMS, OPT.init(PARAMS))
    assert caught.value.args[:1] == fault.args[:1]
    assert path.read_bytes() == before and os.listdir(path.parent) == ["run"]


CHILD = """
import os, resource, signal, sys
import numpy as np
import optlab
opt, w = optlab.create("adam"), np.ones(10**5)
save, state = optlab.save, opt.init(w)
resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
try:
    save(sys.argv[1], opt, w, state)
except OSError as error:
    print(error, os.listdir(os.path.dirname(sys.argv[1])), flush=True)
signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
save(sys.argv[1], opt, w, state)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It uses POSIX's limit on a file's size.")
def test_a_write_that_fails_or_is_killed_halfway_leaves_the_old_file_whole(path):
    before = path.read_bytes()
    child = subprocess.run([sys.executable, "-c", CHILD, path], capture_output=True, timeout=120)
    assert b"earlier file is whole" in child.stdout and b"['run']" in child.stdout
    assert child.returncode == -signal.SIGKILL
    assert path.read_bytes() == before


def test_saving_keeps_a_link_and_the_files_permissions(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o600)
    optlab.save(link, OPT, PARAMS, OPT.init(PARAMS))
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert optlab.inspect(path).step == 0
