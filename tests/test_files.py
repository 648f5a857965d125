import pytest

from practicum.errors import DiskFull
from practicum.files import replacing, try_lock


def test_a_write_that_fills_the_disk_is_named_and_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(DiskFull, match="The disk is full"), replacing(path) as draft:
        draft.symlink_to("/dev/full")
        draft.write_text("new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_folder_is_replaced_whole(tmp_path):
    for name in ("first", "second"):
        with replacing(tmp_path / "folder") as draft:
            draft.mkdir()
            (draft / name).touch()
    assert [file.name for file in tmp_path.glob("*/*")] == ["second"]


def test_a_lock_has_one_holder(tmp_path):
    with try_lock(tmp_path):
        assert try_lock(tmp_path) is None
    try_lock(tmp_path).close()
