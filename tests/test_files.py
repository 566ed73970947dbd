import os
import stat
import sys

import pytest

from qc_keras.utils.files import write_atomically

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


def write_text(path, text):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def existing_path(tmp_path):
    path = tmp_path / "output.csv"
    path.write_text("old")
    return path


@pytest.fixture
def other_group(existing_path):
    """Assign `existing_path` to a group that a new file would not have, and return its ID."""
    candidates = {54321} if os.geteuid() == 0 else set(os.getgroups())
    for group in candidates - {existing_path.stat().st_gid}:
        try:
            os.chown(existing_path, -1, group)
        except OSError:
            continue
        return group
    pytest.skip("This user cannot assign a second group.")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o444, 0o755], ids=oct)
def test_replaced_file_keeps_its_mode(existing_path, mode):
    existing_path.chmod(mode)
    write_text(existing_path, "new")
    assert existing_path.read_text() == "new"
    assert get_mode(existing_path) == mode


def test_replaced_file_keeps_its_group(existing_path, other_group):
    write_text(existing_path, "new")
    assert existing_path.stat().st_gid == other_group


def test_another_group_gains_no_access(existing_path, other_group, monkeypatch):
    def deny_chown(*args):
        raise PermissionError

    existing_path.chmod(0o664)
    monkeypatch.setattr(os, "chown", deny_chown)
    write_text(existing_path, "new")
    assert get_mode(existing_path) == 0o644


def test_replaced_file_gets_a_new_modification_time(existing_path):
    os.utime(existing_path, (1, 1))
    write_text(existing_path, "new")
    assert existing_path.stat().st_mtime > 1


@pytest.mark.parametrize("umask", [0o022, 0o077, 0o002], ids=oct)
def test_new_file_follows_the_umask(tmp_path, umask):
    previous_umask = os.umask(umask)
    try:
        write_text(tmp_path / "new.csv", "new")
    finally:
        os.umask(previous_umask)
    assert get_mode(tmp_path / "new.csv") == 0o666 & ~umask


def test_write_through_a_symlink_replaces_its_target(existing_path, tmp_path):
    link = tmp_path / "link.csv"
    link.symlink_to(existing_path)
    existing_path.chmod(0o600)
    write_text(link, "new")
    assert link.is_symlink()
    assert existing_path.read_text() == "new"
    assert get_mode(existing_path) == 0o600


def test_temporary_file_is_inaccessible_to_other_users(existing_path):
    with write_atomically(existing_path) as temporary_path:
        temporary_path.write_text("new")
        assert get_mode(temporary_path.parent) & 0o077 == 0
