import stat

import pytest

import reweigh as rw
from reweigh.files import replacing


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")

    def interrupted():
        with replacing(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("out", b"old")]


def test_links_and_permissions_survive(tmp_path):
    path = tmp_path / "out"
    path.touch(0o600)
    link = tmp_path / "link"
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert path.read_bytes() == b"new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(("name", "message"), [(".", "is a folder"), ("absent/out", "does not exist")])
def test_bad_targets(tmp_path, name, message):
    with pytest.raises(rw.InputError, match=message), replacing(tmp_path / name):
        pass


def test_a_read_only_file_is_refused_even_for_root(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    path.chmod(0o444)
    link = tmp_path / "link"
    link.symlink_to(path)
    for name in (path, link):
        with pytest.raises(rw.InputError, match="read-only"), replacing(name):
            pass
    assert path.read_bytes() == b"old"
