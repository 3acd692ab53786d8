"""`gapwatch watch FOLDER`, on the project's recording as it is written."""

import os
import random
import shutil
import signal
import struct
import unittest

from ctf2 import as_ctf2
from harness import RECORDING, Watch, analyze, gapwatch, scratch

PACKET_BYTES = 8192
STREAMS = ("channel0_0", "channel0_1")


def packets(name):
    data = (RECORDING / name).read_bytes()
    return [data[at : at + PACKET_BYTES] for at in range(0, len(data), PACKET_BYTES)]


def hold_open(test, path):
    """As LTTng does with the metadata, for as long as it writes the trace."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("ab", buffering=0)
    test.addCleanup(file.close)
    return file


def begin(test, folder, trace=RECORDING):
    metadata = hold_open(test, folder / "metadata")
    metadata.write((trace / "metadata").read_bytes())
    return metadata


class Recorded(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.whole = analyze("--records", "all", RECORDING)

    def assert_whole(self, watch):
        self.assertEqual((watch.totals, watch.status), (self.whole.totals, 1), watch.stderr)
        self.assertEqual([gap["id"] for gap in watch.gaps], [gap["id"] for gap in self.whole.gaps])
        self.assertEqual(watch.summary["unexplained"], 0)

    def test_a_finished_trace_gives_the_records_of_analyze(self):
        watch = gapwatch("watch", "--json", "--records", "all", "--until-end", RECORDING)
        self.assert_whole(watch)
        for kind in ("incoherence", "inferred", "interval", "thread"):
            self.assertTrue(watch.of(kind) == self.whole.of(kind), kind)
        self.assertTrue(watch.of("alert")[0]["replayed"])

    def test_files_that_grow_by_any_amount_and_ahead_of_their_metadata(self):
        chance, root, source = random.Random(1), scratch() / "not/yet", as_ctf2(RECORDING)
        watch = Watch(self, "--until-end", root).await_notice("waiting for a trace")
        left = {name: (source / name).read_bytes() for name in (*STREAMS, "metadata")}
        files = {name: hold_open(self, root / "kernel" / name) for name in left}
        files["metadata"].write(left["metadata"][:20_000])
        left["metadata"] = left["metadata"][20_000:]
        watch.await_notice("watching guest/lossy")
        for name in left:
            while left[name]:
                size = chance.randrange(1, 3 * PACKET_BYTES)
                files[name].write(left[name][:size])
                left[name] = left[name][size:]
        watch.await_record("alert")
        self.assertEqual((watch.of("alert")[0]["replayed"], watch.process.poll()), (False, None))
        for file in files.values():
            file.close()
        self.assert_whole(watch.finish())

    def test_loss_is_reported_while_another_stream_is_silent(self):
        folder = scratch()
        begin(self, folder)
        (folder / "channel0_1").touch()
        watch = Watch(self, folder).await_notice("watching")
        shutil.copy(RECORDING / "channel0_0", folder)
        watch.await_record("gap", lambda gap: gap["events_lost"] == 468)
        watch.process.terminate()
        self.assertEqual((watch.finish().status, watch.summary["unexplained"]), (0, 0))

    def test_a_ring_that_overtakes_the_reader_is_a_gap(self):
        folder, sent = scratch(), packets("channel0_1")
        metadata = begin(self, folder)
        (folder / "channel0_1_0").write_bytes(sent[0])
        (folder / "channel0_0_0").write_bytes(b"".join(packets("channel0_0")))
        watch = Watch(self, "--until-end", folder)
        watch.await_record("gap")
        (folder / "channel0_1_1").write_bytes(b"".join(sent[3:5]))
        (folder / "channel0_1_0").unlink()
        (folder / "channel0_1_0").write_bytes(b"".join(sent[5:]))
        metadata.close()
        missing = [gap for gap in watch.finish().gaps if gap["cause"] == "packets_missing"]
        self.assertEqual([(gap["channel"], gap["cpu"], gap["packets_lost"]) for gap in missing], [("channel0", 1, 2)])
        self.assertTrue(watch.summary["complete"], watch.stderr)

    def test_a_trace_that_ended_and_grows_again_is_counted_once(self):
        root = scratch()
        metadata = begin(self, root / "first")
        (root / "first/channel0_0").write_bytes(packets("channel0_0")[0])
        (root / "first/channel0_1").write_bytes(b"".join(packets("channel0_1")[:3]))
        watch = Watch(self, "--records", "all", root).await_notice("watching")
        metadata.close()
        watch.await_record("thread")
        shutil.copytree(RECORDING, root / ".copy")
        (root / ".copy").rename(root / "second")
        watch.await_record("gap")
        watch.process.terminate()
        self.assertEqual(watch.finish().totals, self.whole.totals)

    def test_what_is_on_disk_when_it_is_stopped_is_read(self):
        sent = packets("channel0_1")
        for is_open in (True, False):
            with self.subTest(is_open=is_open):
                root = scratch()
                metadata = begin(self, root / "first")
                shutil.copy(RECORDING / "channel0_0", root / "first")
                (root / "first/channel0_1").write_bytes(b"".join(sent[:2]))
                watch = Watch(self, "--records", "all", root)
                watch.await_record("gap")
                if not is_open:
                    metadata.close()
                    watch.await_record("thread")
                watch.process.send_signal(signal.SIGSTOP)
                begin(self, root / "second")
                (root / "second/channel0_1").write_bytes(b"".join(sent[3:]))
                watch.process.terminate()
                watch.process.send_signal(signal.SIGCONT)
                self.assertEqual(watch.finish().totals, analyze(root).totals)

    def test_a_snapshot_s_closing_packet_gives_way_to_the_real_one(self):
        """LTTng 2.16 ends an idle stream's snapshot with an empty packet, under the number that the next will have."""
        root, sent = scratch(), packets("channel0_1")
        closing = bytearray(sent[2])
        (end,) = struct.unpack_from("<Q", sent[1], 40)
        struct.pack_into("<3Q", closing, 32, end, end, 8 * 84)
        for name, stream in (("1", [*sent[:2], closing]), ("2", sent[:3]), ("3", sent)):
            shutil.copytree(RECORDING, root / f".{name}")
            (root / f".{name}/channel0_1").write_bytes(b"".join(stream))
        (root / ".1").rename(root / "1")
        metadata = hold_open(self, root / "1/metadata")
        watch = Watch(self, "--until-end", root)
        watch.await_record("gap")
        for name in "23":
            (root / f".{name}").rename(root / name)
        metadata.close()
        for run in (watch.finish(), analyze(root)):
            self.assert_whole(run)

    def test_a_restart_with_a_store_counts_nothing_twice(self):
        folder, store = scratch(), scratch() / "store"
        metadata = begin(self, folder)
        for name in STREAMS:
            (folder / name).write_bytes(b"".join(packets(name)[:-2]))
        first = Watch(self, "--store", store, folder)
        first.await_record("gap")
        first.close()
        for name in STREAMS:
            shutil.copy(RECORDING / name, folder)
        metadata.close()
        Watch(self, "--until-end", "--store", store, folder).finish()
        stored = gapwatch("query", "--json", "--records", "gap,summary", store)
        self.assertEqual((stored.totals, stored.gaps), (self.whole.totals, self.whole.gaps))

    def test_from_now_leaves_out_what_is_there(self):
        folder = scratch()
        metadata = begin(self, folder)
        for name in STREAMS:
            (folder / name).write_bytes(b"".join(packets(name)[:-2]))
        before = analyze(folder).summary["events"]
        watch = Watch(self, "--until-end", "--from-now", folder).await_notice("watching")
        for name in STREAMS:
            hold_open(self, folder / name).write(b"".join(packets(name)[-2:]))
        metadata.close()
        self.assertEqual(watch.finish().summary["events"], self.whole.summary["events"] - before)

    def test_damage_is_named_and_the_other_traces_are_read(self):
        root = scratch()
        os.truncate(shutil.copytree(RECORDING, root / "cut") / "channel0_1", 4 * PACKET_BYTES + 5000)
        (root / "junk").mkdir()
        (root / "junk/metadata").write_text("this is no CTF;")
        watch = Watch(self, root).await_notice('channel0_1" is truncated').await_notice("junk/metadata")
        expected = analyze(root / "cut")
        shutil.rmtree(root)
        watch.await_record("summary")
        self.assertEqual((watch.totals, watch.summary["complete"]), (expected.totals, False))
