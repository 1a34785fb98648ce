import contextlib
import itertools

import pytest

from giant_dist.errors import GiantError
from giant_dist.formats.folder import Kind, Output
from giant_dist.formats.storage import Location
from tests.support import files_of

KIND = Kind("thing", "test-thing", 1, ("part", "table", "extra"))


def write(folder, job, overwrite=False, names=("part", "table/0")):
    output = Output(Location.of(folder), KIND, job, overwrite)
    if not output.done:
        output.begin()
        for name in names:
            (output.target / name).write_bytes(job.encode())
        output.commit({})
    return output


def test_a_finished_folder_is_reused_by_its_own_job_and_guarded_from_others(tmp_path):
    write(tmp_path, "old")
    assert write(tmp_path, "old").done
    with pytest.raises(GiantError, match="--overwrite"):
        write(tmp_path, "new")


def test_overwrite_keeps_the_old_until_the_new_is_complete_and_spares_the_users_files(tmp_path):
    write(tmp_path, "old", names=("part", "table/1", "extra"))
    (tmp_path / "notes.txt").write_bytes(b"mine")
    Output(Location.of(tmp_path), KIND, "new", overwrite=True).begin()
    assert KIND.open(Location.of(tmp_path))["job"] == "old"
    write(tmp_path, "new", overwrite=True)
    held = files_of(tmp_path)
    del held["manifest.json"]
    assert held == {"part": b"new", "table/0": b"new", "notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["part", "manifest.json", "notes.txt", "unfinished/draft.txt"])
def test_a_foreign_folder_is_never_replaced(tmp_path, name):
    Location.of(tmp_path / name).write_bytes(b"mine")
    with pytest.raises(GiantError, match="never replaced"):
        write(tmp_path, "new", overwrite=True)
    assert files_of(tmp_path) == {name: b"mine"}


def test_a_kill_at_any_point_of_an_overwrite_never_mixes_old_and_new(tmp_path, monkeypatch):
    for survived in itertools.count():
        folder, calls = tmp_path / str(survived), itertools.count()
        write(folder, "old")
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            for name in ("delete", "move_to", "write_bytes"):

                def dying(*arguments, real=getattr(Location, name), calls=calls, survived=survived):  # noqa: B008
                    if next(calls) >= survived:
                        raise KeyboardInterrupt
                    real(*arguments)

                patch.setattr(Location, name, dying)
            write(folder, "new", overwrite=True)
            break
        if manifest := KIND.manifest_in(Location.of(folder)):
            assert (folder / "part").read_text() == (folder / "table/0").read_text() == manifest["job"]
        write(folder, "new", overwrite=True)
        assert (folder / "part").read_text() == (folder / "table/0").read_text() == "new"
    assert survived > 10


def test_a_later_format_is_refused(tmp_path):
    write(tmp_path, "job")
    with pytest.raises(GiantError, match="upgrade"):
        Kind("thing", "test-thing", 0, ()).open(Location.of(tmp_path))
