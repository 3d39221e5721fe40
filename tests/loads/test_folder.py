import json
import os
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, groupby

import pytest
from airflow.sdk import ObjectStoragePath
from airflow.sdk.io import attach
from fsspec.implementations.memory import MemoryFileSystem

from tests.loads.parcels import ATTEMPT
from weave_airflow.loads.folder import load as folder_load
from weave_airflow.loads.folder import turns
from weave_airflow.loads.folder.file_key import FileKey
from weave_airflow.loads.folder.folders import Folder
from weave_airflow.loads.terms import InvalidLoadError, Limits, Terms
from weave_airflow.model.load import Change

KEPT = "dag_id=estate/run_id=run_1/task_id=load"


@pytest.fixture(params=["disk", "object storage"])
def root(request, tmp_path):
    if request.param == "disk":
        return ObjectStoragePath(tmp_path.as_uri())
    attach("memory", fs=MemoryFileSystem())
    return ObjectStoragePath(f"memory://{uuid.uuid4().hex}")


def put(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path).removeprefix(f"{folder}/"): path.read_text() for path in paths}


def load(root, key="**/*.csv", source="in", incremental=False, deletes=(), limits=(), **terms):
    source, target = Folder.at(root / source, "source"), Folder.at(root / "out", "target")
    declared = folder_load.FolderLoad(
        source, target, target.beside("_rejects"), FileKey.declared(key), incremental, deletes
    )
    return folder_load.load(declared, Terms(Limits(*limits), **terms), ATTEMPT)


def test_a_full_load_manages_the_files_of_its_key_and_leaves_the_others(root):
    put(root / "out", {"same.csv": "1", "changed.csv": "1", "gone[1].csv": "1", "gone1.txt": "mine"})
    staged = {"same.csv": "1", "changed.csv": "2", "new/a*[b].csv": ""}
    put(root / "in", staged)
    assert load(root).change == Change(3, inserts=1, updates=1, deletes=1)
    assert read(root / "out") == staged | {"gone1.txt": "mine"}
    assert read(root / "in") == staged


def test_identical_bytes_are_not_written_again(tmp_path):
    put(tmp_path / "in", {"a.csv": "x" * 3_000_000})
    load(tmp_path)
    before = (tmp_path / "out/a.csv").stat()
    assert load(tmp_path).change == Change(1)
    after = (tmp_path / "out/a.csv").stat()
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    put(tmp_path / "in", {"a.csv": "x" * 2_999_999 + "y"})
    assert load(tmp_path).change.updates == 1


def test_a_file_that_does_not_match_refuses_the_load_unless_tolerated_and_is_kept(root):
    put(root / "out", {"a.csv": "old", "notes.txt": "mine"})
    put(root / "in", {"a.csv": "new", "notes.txt": "stray"})
    assert load(root).refused
    assert read(root / "out") == {"a.csv": "old", "notes.txt": "mine"}
    kept = read(root / "out_rejects")
    assert json.loads(kept.pop(f"{KEPT}/reasons.json")) == {"notes.txt": "file_key_mismatch"}
    assert kept == {f"{KEPT}/files/notes.txt": "stray"}
    result = load(root, tolerant=True)
    assert (result.refused, result.rejects) == (False, {"file_key_mismatch": 1})
    assert read(root / "out") == {"a.csv": "new", "notes.txt": "mine"}


def test_an_incremental_load_deletes_only_what_it_is_given(root):
    put(root / "out", {"a.csv": "1", "b.csv": "1", "c.csv": "1"})
    put(root / "in", {"c.csv": "2"})
    assert load(root, incremental=True, deletes=["a.csv", "c.csv", "never.csv"]).change == Change(3, 0, 1, 1)
    assert read(root / "out") == {"b.csv": "1", "c.csv": "2"}


def test_limits_and_dry_runs_hold_for_files(root):
    put(root / "out", {"a.csv": "1", "b.csv": "1"})
    put(root / "in", {"a.csv": "1"})
    assert load(root, limits=(49, 0, 2), tolerant=True).refused
    assert load(root, dry_run=True).change.deletes == 1
    assert len(read(root / "out")) == 2
    assert load(root, limits=(49, 0, 2), waived=True).applies


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"source": "missing"}, "is not a folder that exists"),
        ({"source": "out/inner"}, "overlap"),
        ({"incremental": True, "deletes": ["../in/a.csv"]}, "only files inside the target"),
        ({"incremental": True, "deletes": ["/a.csv"]}, "only files inside the target"),
        ({"incremental": True, "deletes": ["mine.txt"]}, "match file_key"),
    ],
)
def test_a_load_that_cannot_be_attempted_says_why(root, options, words):
    there = {"inner/a.csv": "1", "mine.txt": "1"}
    put(root / "out", there)
    put(root / "in", {"a.csv": "1"})
    with pytest.raises(InvalidLoadError, match=words):
        load(root, **options)
    assert read(root / "out") == there


@pytest.mark.parametrize(
    ("glob", "matched"),
    [("*.csv", ["a.csv"]), ("**/*.csv", ["a.csv", "x/a.csv", "x/y/a.csv"]), ("x/**", ["x/a.csv", "x/y/a.csv"])],
)
def test_a_star_stays_within_one_folder(glob, matched):
    names = ["a.csv", "x/a.csv", "x/y/a.csv", "x", "A.CSV", "../a.csv", "x/../../a.csv", ".weave-incoming/a.csv"]
    assert list(filter(FileKey.declared(glob).matches, names)) == matched


@pytest.mark.parametrize("key", ["../*.csv", "/tmp/*", [], [""], None])
def test_a_file_key_cannot_point_outside(key):
    with pytest.raises(ValueError, match="globs inside the folder"):
        FileKey.declared(key)


@pytest.mark.parametrize("location", ["", "out", None])
def test_a_folder_is_never_taken_from_where_the_worker_stands(location):
    with pytest.raises(ValueError, match="absolute path"):
        Folder.at(location, "target")


def test_an_object_whose_name_climbs_out_is_rejected(tmp_path):
    store = attach("memory", fs=MemoryFileSystem()).fs
    store.pipe_file("/climbing/../escaped.csv", b"1")
    source, target = Folder.at("memory://climbing", "source"), Folder.at(tmp_path / "deep/out", "target")
    declared = folder_load.FolderLoad(source, target, target.beside("_rejects"), FileKey.declared("**"))
    assert folder_load.load(declared, Terms(tolerant=True), ATTEMPT).rejects == {"unsafe_path": 1}
    assert list(read(tmp_path)) == [f"deep/out_rejects/{KEPT}/reasons.json"]


def test_links_are_followed_in_neither_folder(tmp_path):
    put(tmp_path / "outside", {"a.csv": "private"})
    put(tmp_path / "out", {"file.csv": "kept", "folder/a.csv": "kept"})
    put(tmp_path / "in", {})
    (tmp_path / "in/file.csv").symlink_to(tmp_path / "outside/a.csv")
    (tmp_path / "in/folder").symlink_to(tmp_path / "outside")
    (tmp_path / "out/door").symlink_to(tmp_path / "outside")
    result = load(tmp_path, tolerant=True)
    assert (result.rejects, result.change) == ({"unsafe_path": 2}, Change(2))
    put(tmp_path / "in", {"door/a.csv": "through"})
    assert load(tmp_path, tolerant=True, waived=True).refused
    assert read(tmp_path / "outside") == {"a.csv": "private"}
    assert "private" not in read(tmp_path / "out_rejects").values()


def test_a_folder_in_a_files_way_refuses_the_load(tmp_path):
    put(tmp_path / "out", {"b.csv/mine.txt": "1"})
    put(tmp_path / "in", {"a.csv": "1", "b.csv": "1"})
    assert '"b.csv"' in load(tmp_path).conflicts[0]
    assert read(tmp_path / "out") == {"b.csv/mine.txt": "1"}


def test_a_copy_that_fails_changes_nothing_and_a_retry_clears_up_after_a_kill(tmp_path, monkeypatch):
    old, new = {"a.csv": "old", "z.csv": "old"}, {"a.csv": "new", "b.csv": "new"}
    put(tmp_path / "out", old)
    put(tmp_path / "in", new)
    copy = Folder.copy

    def copy_and_lose_the_next(*arguments):
        copy(*arguments)
        (tmp_path / "in/b.csv").unlink()

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "copy", copy_and_lose_the_next)
        with pytest.raises(FileNotFoundError):
            load(tmp_path)
    assert read(tmp_path / "out") == old
    put(tmp_path / "in", new)
    put(tmp_path / "out", {".weave-incoming/7": "half", "a.csv": "new"})
    load(tmp_path)
    assert (read(tmp_path / "out"), sorted(os.listdir(tmp_path / "out"))) == (new, list(new))  # noqa: PTH208


def test_an_empty_source_does_not_empty_the_target(root):
    put(root / "out", {f"{n}.csv": "1" for n in range(200)})
    put(root / "in", {})
    assert (load(root).refused, len(read(root / "out"))) == (True, 200)


def test_rejects_are_no_more_readable_than_the_target(tmp_path):
    put(tmp_path / "in", {"salaries.txt": "1"})
    (tmp_path / "out").mkdir(mode=0o750)
    load(tmp_path)
    assert (tmp_path / "out_rejects/dag_id=estate").stat().st_mode & 0o777 == 0o750


class Killed(BaseException):
    pass


def killed_at(step, root, monkeypatch, **options):
    """Whether the load was killed before that many changes to its folders. A dead load tidies nothing away."""
    steps = count(1)
    if Folder.at(root, "root").is_local:
        if not (child := os.fork()):
            changes = ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir")
            sys.addaudithook(lambda event, _: event in changes and next(steps) == step and os.kill(os.getpid(), 9))
            try:
                load(root, **options)
            finally:
                os._exit(0)
        return os.waitpid(child, 0)[1] != 0

    def mortal(change):
        def call(*arguments, **more):
            if next(steps) >= step and threading.current_thread() is threading.main_thread():
                raise Killed
            return change(*arguments, **more)

        return call

    with monkeypatch.context() as patch, suppress(Killed):
        for name in ("_open", "pipe_file", "cp_file", "rm_file"):
            patch.setattr(MemoryFileSystem, name, mortal(getattr(MemoryFileSystem, name)))
        load(root, **options)
        return False
    return True


@pytest.mark.slow
def test_a_load_killed_at_any_point_is_finished_or_undone_by_the_next_even_of_another_batch(root, monkeypatch):
    monkeypatch.setattr(turns, "LEASE_SECONDS", 0.4)
    old, batch = {"a.csv": "old", "gone.csv": "old"}, {"a.csv": "new", "x/b.csv": "new"}
    ends = []
    for step in count(1):
        here = root / str(step)
        for name, files in (("out", old), ("in", batch), ("next", {"n.csv": "next"})):
            put(here / name, files)
        if not killed_at(step, here, monkeypatch, incremental=True, deletes=["gone.csv"]):
            break
        assert read(here / "out")["a.csv"] in ("old", "new")
        load(here, source="next", incremental=True)
        ends.append(read(here / "out"))
    whole = [files | {"n.csv": "next"} for files in (old, batch)]
    assert [end for end, _ in groupby(ends)] == whole


def test_two_loads_of_one_folder_take_turns(root, monkeypatch):
    """Side by side, each would delete the file that the other has found in place and so does not write."""
    monkeypatch.setattr(turns, "LEASE_SECONDS", 0.6)
    copy = Folder.copy
    monkeypatch.setattr(Folder, "copy", lambda *arguments: time.sleep(0.8) or copy(*arguments))
    versions = [{f"{side}.csv": side, f"new_{side}.csv": side} for side in "ab"]
    put(root / "out", {"a.csv": "a", "b.csv": "b"})
    for side, files in zip("ab", versions, strict=True):
        put(root / side, files)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda side: load(root, source=side), "ab"))
    assert read(root / "out") in versions
