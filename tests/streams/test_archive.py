"""`fairlog archive` on a data folder, and the commands that read what it leaves."""

import asyncio
import gzip
import itertools
import json
import shutil

import pytest

from fairlog.domain.model.times import SECOND, to_datetime
from fairlog.streams import archiver, replay
from fairlog.streams.archive import Archive, Continued
from fairlog.streams.embedded.journal import SqliteJournal
from fairlog.streams.embedded.service import EmbeddedService
from fairlog.streams.errors import Archived
from tests.formats.write_service_samples import serving
from tests.streams.stories import (
    about,
    encode,
    eventful,
    folded,
    journal_of,
    lines_of,
    read_all,
    run,
    run_aside,
    state_of,
    submit,
    write_lines,
)

SECRET = "hunter2-" * 3


@pytest.fixture(autouse=True)
def small_files(monkeypatch, tmp_path):
    monkeypatch.setattr(archiver, "SEGMENT_BYTES", 1)
    monkeypatch.setattr("fairlog.streams.embedded.journal.BATCH_BYTES", 20_000)
    monkeypatch.setattr(replay, "CHECKPOINT_BYTES", 10_000)
    monkeypatch.chdir(tmp_path)


def story(seed):
    first, *rest = eventful(seed)
    secret = [submit("secret", payload={"env": SECRET}), about("WorkloadCancelled", "secret")]
    return journal_of([first, *secret, *rest])


@pytest.fixture
def journal(tmp_path):
    """Entry n is at second n, in the folder `data`."""
    records = story(1)
    run("restore", write_lines(tmp_path / "whole.jsonl", lines_of(records)), "--data", "data")
    return records


def second(number):
    return to_datetime(number * SECOND).isoformat()


def archive(before, folder="old", data="data"):
    return run("archive", folder, "--before", second(before), "--data", data)


def passes(*arguments):
    result = run(*arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def reading(tmp_path, read):
    async def opened():
        store = SqliteJournal(tmp_path / "data", writable=False)
        try:
            return await read(store)
        finally:
            await store.close()

    return asyncio.run(opened())


def whole(tmp_path):
    archived = Archive([tmp_path / "old"])
    return reading(tmp_path, lambda store: read_all(Continued(archived, store)))


def test_the_space_and_the_secret_leave_the_data_folder(journal, tmp_path):
    def held():
        return b"".join(path.read_bytes() for path in (tmp_path / "data").iterdir())

    before = held()
    assert (
        f"archived 120 entries, up to seq 120, whose hash is {journal[119].hash}"
        in archive(121).stdout
    )
    assert SECRET.encode() in before and SECRET.encode() not in held()
    assert len(held()) < len(before) / 2
    files = sorted((tmp_path / "old" / "default").glob("*.gz"))
    assert len(files) > 2
    unpacked = b"".join(gzip.decompress(path.read_bytes()) for path in files)
    assert unpacked.splitlines() == lines_of(journal[:120])
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("[do]*/**/*")} == {0}


def test_free_pages_do_not_pile_up_while_records_are_dropped(journal, monkeypatch):
    """SQLite searches all of them, with the write lock, for each page that it gives back."""
    free, give_way = [], SqliteJournal._give_way

    def spy(store):
        free.append(store._query("PRAGMA freelist_count")[0][0])
        return give_way(store)

    monkeypatch.setattr("fairlog.streams.embedded.journal._DELETE_RECORDS", 4)
    monkeypatch.setattr(SqliteJournal, "_give_way", spy)
    assert archive(121).exit_code == 0
    assert 0 < max(free) < 8


def test_every_entry_is_reached_with_the_archive_and_later_ones_without(journal, tmp_path):
    for before in (50, 50, 101):
        assert archive(before).exit_code == 0
    assert whole(tmp_path) == lines_of(journal)

    async def check(store):
        for seq in (1, 49, 60, 100, 101, len(journal)):
            found = await replay.load(
                Continued(Archive([tmp_path / "old"]), store), "default", seq=seq
            )
            assert state_of(found) == state_of(folded(journal[:seq]))
        assert (await replay.load(store, "default", seq=100)).head == journal[99].hash
        for too_early in (replay.load(store, "default", time=99 * SECOND), read_all(store)):
            with pytest.raises(Archived, match=r"begins after seq 100 \(1970-01-01T00:01:40Z\)"):
                await too_early

    reading(tmp_path, check)


def test_audit_says_where_it_begins_and_reads_archives(journal, tmp_path):
    archive(101)
    head = ["--expect-head", journal[-1].hash]
    alone = passes("audit", "--data", "data", *head)
    assert "begins after seq 100" in alone
    assert alone.endswith("audit passed, but 100 entries were not decided again\n")
    assert run("audit", "--data", "data", "--strict").exit_code == 1
    tail = write_lines(tmp_path / "tail.jsonl", lines_of(journal[100:]))
    for source in (["--data", "data"], [tail], ["whole.jsonl"]):
        passes("audit", *source, "--archive", "old", "--strict", *head)
    assert "give their archive with --archive" in run("audit", tail).stderr
    passes("audit", "old", "--strict", "--expect-head", journal[99].hash)


def test_usage_and_restore_read_archives(journal, tmp_path):
    archive(101)
    tail = write_lines(tmp_path / "tail.jsonl", lines_of(journal[100:]))
    for period in ([], ["--since", second(70)]):
        usage = ["usage", "-o", "json", *period, "--journal"]
        assert passes(*usage, tail, "--archive", "old") == passes(*usage, "whole.jsonl")
    assert "begins after seq 100" in run("usage", "--journal", tail).stderr
    assert journal[-1].hash in passes("restore", tail, "--archive", "old", "--data", "new")
    passes("audit", "--data", "new", "--strict")


def test_the_oldest_files_can_be_deleted_but_none_between(journal, tmp_path):
    archive(151)
    first, _, third, *_ = sorted((tmp_path / "old" / "default").glob("*.gz"))
    first.unlink()
    assert "this history begins after seq" in passes("audit", "--data", "data", "--archive", "old")
    third.unlink()
    assert "lacks the file that has seq" in run("audit", "old").stderr


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_loses_nothing(journal, tmp_path, monkeypatch):
    """Each step is a sync of a file or a folder, or a statement to SQLite that writes."""
    shutil.copytree("data", "pristine")
    left = [0]

    def dying(function, counts=lambda *_: True):
        def step(*arguments):
            left[0] -= counts(*arguments)
            if left[0] == 0:
                raise Killed
            return function(*arguments)

        return step

    monkeypatch.setattr(archiver.os, "fsync", dying(lambda _: None))
    writes = dying(SqliteJournal._query, lambda _, sql, *__: not sql.startswith("SELECT"))
    monkeypatch.setattr(SqliteJournal, "_query", writes)
    monkeypatch.setattr(SqliteJournal, "_put_checkpoint", dying(SqliteJournal._put_checkpoint))
    for steps in itertools.count(1):
        shutil.rmtree("data")
        shutil.rmtree("old", ignore_errors=True)
        shutil.copytree("pristine", "data")
        left[0] = steps
        try:
            archive(60)
            break
        except Killed:
            left[0] = -1
        assert whole(tmp_path) == lines_of(journal)
        assert archive(45 + steps).exit_code == 0
        assert whole(tmp_path) == lines_of(journal)
        assert reading(tmp_path, lambda s: replay.load(s, "default")).head == journal[-1].hash
    assert steps > 15


def test_nothing_is_dropped_for_a_file_that_does_not_read_back(journal, tmp_path, monkeypatch):
    publish = archiver._PoolArchiver._publish

    def spoiling(self, name):
        draft = self._folder / "unfinished"
        draft.write_bytes(draft.read_bytes()[:-9])
        publish(self, name)

    monkeypatch.setattr(archiver._PoolArchiver, "_publish", spoiling)
    assert "the store has dropped none of it" in archive(101).stderr
    assert reading(tmp_path, read_all) == lines_of(journal)


def test_the_archive_of_another_journal_is_refused(journal, tmp_path):
    archive(101)
    other = write_lines(tmp_path / "other.jsonl", lines_of(story(2)))
    passes("restore", other, "--data", "other")
    assert "the archive of another journal" in archive(140, data="other").stderr
    assert "is of another journal" in run("restore", other, "old", "--data", "new").stderr
    assert "is not an archive" in run("audit", other, "--archive", "data").stderr
    assert "is not a data folder" in archive(140, data="nowhere").stderr


async def test_a_service_goes_on_while_all_its_history_is_archived(tmp_path):
    first, *events = eventful(3)
    async with serving(EmbeddedService(tmp_path / "data")) as service:
        await service.publish("default", encode(first))
        for start in range(0, len(events), 50):
            moving = asyncio.create_task(
                run_aside("archive", "old", "--before", "0s", "--data", "data")
            )
            for event in events[start : start + 50]:
                await service.publish("default", encode(event))
            assert (await moving).exit_code == 0
        await run_aside("archive", "old", "--before", "0s", "--data", "data")
        seq = (await service.replica("default")).seq
        assert await service.journal.first_after("default") == seq
    async with serving(EmbeddedService(tmp_path / "data")) as service:
        assert (await service.publish("default", b'{"type":"Tick"}')).seq > seq
    result = await run_aside(
        "audit", "--data", "data", "--archive", "old", "--strict", "-o", "json"
    )
    assert json.loads(result.stdout)["pools"][0]["entries"] > seq
