import pytest

import bayeslin as bl
from bayeslin.atomic import replacing


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failure_keeps_the_old_file_and_leaves_no_other(tmp_path, failure):
    path = tmp_path / "out.txt"
    path.write_text("old")
    expected = bl.StorageError if isinstance(failure, OSError) else KeyboardInterrupt
    with pytest.raises(expected), replacing(path) as temporary:
        temporary.write_text("half")
        raise failure
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


def test_permissions_and_links_behave_as_with_open(tmp_path):
    plain, path, link = tmp_path / "plain", tmp_path / "out", tmp_path / "link"
    plain.touch()
    with replacing(path):
        pass
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("name", ["absent/out.txt", "."])
def test_an_unusable_path_is_named(tmp_path, name):
    with pytest.raises(bl.StorageError, match=tmp_path.name), replacing(tmp_path / name):
        pass
