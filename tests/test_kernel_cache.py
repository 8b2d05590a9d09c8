"""The kernel cache saves compiling, and never supplies code that it cannot trust."""

import errno
import os
import subprocess
import sys

import pytest

from tercet.native import cache

SCRIPT = """
import ctypes
import numpy as np
from tercet.native import jit
from tercet.kernels.copying import transfer

compiled, machine_code = [], jit.machine_code
jit.machine_code = lambda *args: compiled.append(args) or machine_code(*args)
source, target = np.array([42]), np.array([0])
words = np.array([source.ctypes.data, target.ctypes.data, 8])
ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 4)(transfer(8).address)(words.ctypes.data, 0, 1, 0)
print(len(compiled), target[0])
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path))
    return tmp_path / "kernels"


@pytest.fixture
def lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def kernel(number):
    return f"k{number:064}"


def compiles_in_a_new_process():
    count, value = subprocess.check_output([sys.executable, "-c", SCRIPT], timeout=120).split()
    assert value == b"42"
    return int(count)


def test_code_is_reused_by_another_process_and_rebuilt_when_damaged(folder):
    assert compiles_in_a_new_process() == 1
    assert compiles_in_a_new_process() == 0
    (file,) = folder.iterdir()
    sound = file.read_bytes()
    file.write_bytes(sound[:100] + bytes(len(sound) - 100))
    assert compiles_in_a_new_process() == 1
    assert file.read_bytes() == sound


def test_the_folders_and_their_files_are_private(tmp_path, monkeypatch, lax_umask):
    monkeypatch.setenv("TERCET_CACHE", str(tmp_path / "new"))
    cache.write("name", b"code")
    assert cache.read("name") == b"code"
    modes = [path.stat().st_mode & 0o777 for path in sorted(tmp_path.rglob("*"))]
    assert modes == [0o700, 0o700, 0o600]


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-1], lambda x: x + b"\0", lambda x: x[:-1] + b"?"]
)
def test_a_damaged_file_is_a_miss(folder, damage):
    cache.write("name", b"code")
    (folder / "name").write_bytes(damage((folder / "name").read_bytes()))
    assert cache.read("name") is None


def test_code_under_another_name_is_a_miss(folder):
    cache.write("name", b"code")
    (folder / "name").rename(folder / "other")
    assert cache.read("other") is None


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_not_used(folder, mode):
    cache.write("name", b"code")
    folder.chmod(mode)
    cache.write("other", b"code")
    assert cache.read("name") is None
    assert os.listdir(folder) == ["name"]


def test_another_users_folder_is_not_used(folder, monkeypatch):
    cache.write("name", b"code")
    monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    cache.write("other", b"code")
    assert cache.read("name") is None
    assert os.listdir(folder) == ["name"]


def test_a_file_that_others_can_write_is_not_used(folder):
    cache.write("name", b"code")
    (folder / "name").chmod(0o666)
    assert cache.read("name") is None


def test_kernels_run_where_no_folder_can_be_made(folder):
    folder.write_text("in the way")
    assert compiles_in_a_new_process() == 1
    assert folder.read_text() == "in the way"


@pytest.mark.parametrize(
    ("function", "code"), [("tempfile.mkstemp", errno.EROFS), ("os.replace", errno.ENOSPC)]
)
def test_a_read_only_or_full_disk_is_left_as_it_was(folder, monkeypatch, function, code):
    def refuse(*args, **keywords):
        raise OSError(code, os.strerror(code))

    cache.write("name", b"code")
    monkeypatch.setattr(function, refuse)  # Permissions would not stop root.
    cache.write("other", b"code")
    assert os.listdir(folder) == ["name"]
    assert cache.read("name") == b"code"


def test_the_least_recently_used_files_go_when_the_cache_is_full(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 40 * 4096)
    for number in range(100):
        cache.write(kernel(number), bytes(4000))
        os.utime(folder / kernel(number), (number, number))
        assert cache.read(kernel(0)) == bytes(4000)
        assert len(os.listdir(folder)) <= 40
    kept = sorted(int(name[1:]) for name in os.listdir(folder))
    assert len(kept) > 35
    assert kept == [0, *range(101 - len(kept), 100)]


def test_only_the_caches_own_files_are_ever_dropped(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 4096)
    assert compiles_in_a_new_process() == 1
    (folder / "notes.txt").write_bytes(bytes(10 * 4096))
    cache.write(kernel(0), b"code")
    assert sorted(os.listdir(folder)) == [kernel(0), "notes.txt"]


def test_a_half_written_file_is_never_read_and_is_dropped_in_time(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 8 * 4096)
    folder.mkdir(0o700)
    (folder / f"{kernel(0)}.of_a_killed_process").write_bytes(bytes(8 * 4096))
    assert compiles_in_a_new_process() == 1
    (file,) = (path for path in folder.iterdir() if not path.suffix)
    file.write_bytes(file.read_bytes()[:200])
    assert compiles_in_a_new_process() == 1
    cache.write("name", b"code")
    assert sorted(os.listdir(folder)) == [file.name, "name"]


def test_a_cache_that_became_read_only_is_still_read(folder, monkeypatch):
    def refuse(*args):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    cache.write("name", b"code")
    monkeypatch.setattr(os, "utime", refuse)
    assert cache.read("name") == b"code"


def test_kernels_run_when_nothing_can_be_made_in_the_home_folder(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("")  # Permissions would not stop root.
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in "TERCET_CACHE", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    assert compiles_in_a_new_process() == compiles_in_a_new_process() == 1


def test_a_user_without_a_home_folder_has_no_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "TERCET_CACHE", "XDG_CACHE_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    cache.write("name", b"code")
    assert cache.read("name") is None
    assert not os.listdir(tmp_path)
