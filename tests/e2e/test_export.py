"""`export`, against the records that `analyze` printed. Perfetto traces are decoded by protoc."""

import ast
import collections
import csv
import datetime
import io
import resource
import shutil
import subprocess
import unittest

from harness import MODEL, RECORDING, ROOT, gapwatch, needs_shared, scratch, stored_and_printed, unpack
from test_repair import IS_THOROUGH, TWINS

TIMELINE = ("gap", "incoherence", "inferred", "interval")
BOUNDS = ("min", "estimate", "max")


def renamed(*names):
    """The recording, with other names for its two programs."""
    trace = shutil.copytree(RECORDING, scratch() / "trace")
    for stream in trace.glob("channel*"):
        data = stream.read_bytes()
        for old, new in zip((b"hackbench", b"cyclictest"), names):
            data = data.replace(old.ljust(16, b"\0"), new.ljust(16, b"\0"))
        stream.write_bytes(data)
    return trace


def decode(path):
    """A message is a dictionary from each field's name to the list of its values."""
    with path.open("rb") as trace:
        text = subprocess.check_output(
            ["protoc", "--decode=Trace", "perfetto.proto"], stdin=trace, cwd=ROOT / "tests/data", text=True
        )
    stack = [{}]
    for line in map(str.strip, text.splitlines()):
        assert not line[0].isdigit(), f"a field that Perfetto does not define: {line}"
        if line == "}":
            stack.pop()
        elif line.endswith("{"):
            stack[-1].setdefault(line[:-2], []).append({})
            stack.append(stack[-1][line[:-2]][-1])
        else:
            name, value = line.split(": ", 1)
            if value[0] == '"':
                value = ast.literal_eval("b" + value).decode() if "\\" in value else value[1:-1]
            elif value[0].isdigit():
                value = int(value) if value.isdigit() else float(value)
            stack[-1][name] = value
    return stack[0].get("packet", [])


def joined(stretches):
    """(who, what, begin, end), with those that go on from one another made one."""
    result = []
    for who, what, begin, end in sorted(stretches):
        if result and result[-1][:2] == (who, what) and result[-1][3] == begin:
            begin = result.pop()[2]
        if begin < end:
            result.append((who, what, begin, end))
    return result


class Perfetto:
    """What Perfetto makes of a trace. It sorts by time, and keeps the order of the file within an instant."""

    def __init__(self, path):
        self.tracks, self.processes, self.names = {}, {}, set()
        self.slices, self.runs, self.waits, self.wakeups = [], [], [], []
        packets = decode(path)
        self.read_tracks(packets)
        bundles = [bundle for packet in packets for bundle in packet.get("ftrace_events", [])]
        events = [(event, bundle["cpu"]) for bundle in bundles for event in bundle["event"]]
        on_cpu, runnable_since = {}, {}
        for event, cpu in sorted(events, key=lambda pair: pair[0]["timestamp"]):
            now = event["timestamp"]
            for waking in event.get("sched_waking", []):
                runnable_since.setdefault(waking["pid"], now)
                self.wakeups.append((waking["pid"], now, event["pid"], cpu, bool(event.get("common_flags"))))
            for switch in event.get("sched_switch", []):
                tid, since = on_cpu.get(cpu, (0, now))
                assert switch["prev_pid"] == event["pid"] == tid, f"a broken chain of switches at {now}"
                on_cpu[cpu] = switch["next_pid"], now
                running = [tid for tid, _ in on_cpu.values() if tid]
                assert len(running) == len(set(running)), f"a thread on two CPUs at {now}"
                self.names.add(switch["next_comm"])
                if tid:
                    self.runs.append((tid, cpu, since, now))
                if tid and switch["prev_state"] == 0:
                    runnable_since[tid] = now
                if switch["next_pid"] in runnable_since:
                    self.waits.append((switch["next_pid"], 0, runnable_since.pop(switch["next_pid"]), now))

    def read_tracks(self, packets):
        events, begun = [], {}
        for packet in packets:
            for track in packet.get("track_descriptor", []):
                assert track["uuid"] not in self.tracks
                if "process" in track:
                    self.processes[track["process"][0]["pid"]] = track["process"][0]["process_name"]
                    continue
                above = self.tracks[track["parent_uuid"]] if "parent_uuid" in track else ()
                self.tracks[track["uuid"]] = (*above, track["thread"][0]["tid"] if "thread" in track else track["name"])
            for event in packet.get("track_event", []):
                assert packet["trusted_packet_sequence_id"]
                events.append((packet["timestamp"], event))
        for now, event in sorted(events, key=lambda pair: pair[0]):
            uuid, begin = event["track_uuid"], now
            if event["type"] == "TYPE_SLICE_BEGIN":
                assert uuid not in begun, f"slices overlap at {now}"
                begun[uuid] = now, event
                continue
            if event["type"] == "TYPE_SLICE_END":
                begin, event = begun.pop(uuid)
            notes = {note.pop("name"): note.popitem()[1] for note in event.get("debug_annotations", [])}
            self.slices.append((self.tracks[uuid], event["name"], begin, now, notes))
        assert not begun

    def on(self, name):
        return [it for it in self.slices if it[0][-1] == name]


class Export(unittest.TestCase):
    def export(self, store, kind, *arguments):
        path = scratch() / "out"
        output = gapwatch("export", store, "--format", kind, "--output", path, *arguments)
        self.assertEqual((output.status, output.text), (0, ""), output.stderr)
        self.assertEqual(list(path.parent.iterdir()), [path])
        return path

    def table(self, store, *arguments):
        with self.export(store, "csv", *arguments).open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file, strict=True))
        self.assertFalse([row for row in rows if None in row or None in row.values()])
        return rows

    def assert_same(self, found, wanted):
        found, wanted = collections.Counter(found), collections.Counter(wanted)
        self.assertTrue(wanted)
        self.assertEqual((list(found - wanted)[:3], list(wanted - found)[:3]), ([], []))

    def test_the_table_has_every_record_of_the_timeline(self):
        store, printed = stored_and_printed(RECORDING)
        rows = self.table(store)
        for row in rows:
            row["confidence"] = row["confidence"] and f"{float(row['confidence']):g}"
        common = ("source", "trace", "cpu")
        columns = {
            "gap": ("gap=id", "cause", "channel", "begin_ns", "end_ns", "events_lost", "packets_lost"),
            "incoherence": ("model", "tid", "state", "event", "begin_ns=time_ns", "gap"),
            "inferred": ("model", "tid", "event=name", "begin_ns=time_ns", "confidence", "gap"),
            "interval": ("model", "tid", "comm", "key", "state", "begin_ns", "end_ns", "certainty", "confidence"),
        }
        self.assertEqual({row["type"] for row in rows}, set(TIMELINE))
        for kind, own in columns.items():
            names = [name.split("=") for name in common + own]
            self.assert_same(
                (tuple(row[name] for name, *_ in names) for row in rows if row["type"] == kind),
                (
                    tuple("" if record.get(name) is None else str(record[name]) for *_, name in names)
                    for record in printed.of(kind)
                ),
            )
        for row in rows:
            second = datetime.datetime.fromtimestamp(int(row["begin_ns"][:-9]), datetime.timezone.utc)
            self.assertEqual(row["begin"], f"{second:%Y-%m-%dT%H:%M:%S}.{row['begin_ns'][-9:]}Z")
            self.assertEqual(int(row["duration_ns"]), int(row["end_ns"]) - int(row["begin_ns"]))
        self.assertEqual({row["certainty"] for row in rows if row["type"] == "inferred"}, {"inferred"})

    def test_options_choose_the_rows(self):
        store, printed = stored_and_printed(RECORDING)
        threads = self.table(store, "--records", "thread")
        self.assert_same(
            ((int(row["tid"]), *(int(row[f"cpu_{name}_ns"]) for name in BOUNDS)) for row in threads),
            ((it["tid"], *(it["cpu_ns"][name] for name in BOUNDS)) for it in printed.of("thread")),
        )
        alerts = self.table(store, "--records", "alert")
        self.assert_same((row["detail"][:60] for row in alerts), (it["message"][:60] for it in printed.of("alert")))
        tid = next(it["tid"] for it in printed.of("thread") if it["comm"] == "hackbench")
        self.assert_same(
            (int(row["begin_ns"]) for row in self.table(store, "--records", "interval", "--tid", tid)),
            (it["begin_ns"] for it in printed.of("interval") if it["tid"] == tid),
        )
        piped = gapwatch("export", store, "--format", "csv", "--output", "-", "--records", "thread")
        self.assertEqual(list(csv.DictReader(io.StringIO(piped.text))), threads)

    def test_no_name_becomes_a_formula_or_another_cell(self):
        for names in (
            {b"=1+1": "'=1+1", b'a,"b"\r\n@c': 'a,"b"\\x0d\\x0a@c'},
            {b" -2+3": "' -2+3", b"x;+1;y": "x;'+1;y"},
            {b"@SUM(A1)": "'@SUM(A1)", b"\t=\xff\xc3\xa9": "\\x09=\ufffd\xe9"},
        ):
            store, _ = stored_and_printed(renamed(*names))
            self.assertLessEqual(set(names.values()), {row["comm"] for row in self.table(store)})
            for delimiter in ",;\t":
                with self.export(store, "csv").open(newline="", encoding="utf-8") as file:
                    cells = {cell.lstrip(' "') for row in csv.reader(file, delimiter=delimiter) for cell in row}
                self.assertFalse([cell for cell in cells if cell.startswith(tuple("=+-@\t\r"))])
        self.assertIn("\\x09=\ufffd\xe9", Perfetto(self.export(store, "perfetto")).names)

    def assert_schedule(self, trace, printed, begin=0, end=2**63):
        def stretches(is_wanted, what):
            return joined(
                (it["tid"], what(it), max(it["begin_ns"], begin), min(it["end_ns"], end))
                for it in intervals
                if is_wanted(it)
            )

        intervals = [it for it in printed.of("interval") if it["model"] == "thread"]
        runs = stretches(lambda it: it["state"] == "running", lambda it: it["cpu"])
        self.assert_same(joined(trace.runs), runs)
        # Perfetto can only end a wait with a switch.
        starts = {(run[0], run[2]) for run in runs}
        waits = [it for it in stretches(lambda it: it["state"] == "runnable", lambda it: 0) if (it[0], it[3]) in starts]
        found = {(it[0], it[3]): it for it in joined(trace.waits)}
        self.assert_same((found.get((it[0], it[3])) for it in waits), waits)
        self.assert_same(
            joined((it[0][0], *it[1:4]) for it in trace.on("certainty") if len(it[0]) == 2),
            stretches(
                lambda it: it["certainty"] != "certain",
                lambda it: f"{it['certainty']}: {it['state']}" if it["state"] else "unknown",
            ),
        )

    def assert_perfetto(self, folder):
        store, printed = stored_and_printed(folder)
        trace = Perfetto(self.export(store, "perfetto"))
        self.assert_schedule(trace, printed)
        named = {it["tid"]: it["comm"] or "" for it in printed.of("interval") if it["model"] == "thread"}
        self.assert_same(trace.processes.items(), named.items())
        gaps, incoherences = printed.of("gap"), printed.of("incoherence")
        self.assert_same(
            ((it[0][1], *it[2:4], it[4]["gap"], it[4].get("events_lost")) for it in trace.on("gaps")),
            ((f"CPU {it['cpu']}", it["begin_ns"], it["end_ns"], it["id"], it["events_lost"]) for it in gaps),
        )
        self.assert_same(
            ((it[1], it[2], it[4]["confidence"]) for it in trace.on("inferred events")),
            ((f"inferred: {it['name']}", it["time_ns"], it["confidence"]) for it in printed.of("inferred")),
        )
        self.assert_same((it[2] for it in trace.on("incoherences")), (it["time_ns"] for it in incoherences))
        self.assert_same(
            ((it[0][1], *it[2:4]) for it in trace.on("certainty") if len(it[0]) == 3),
            (
                (f"CPU {it['cpu']}", it["begin_ns"], it["end_ns"])
                for it in printed.of("interval")
                if it["model"] == "cpu" and it["certainty"] != "certain"
            ),
        )

    def test_both_formats_carry_each_wake_up_with_its_waker(self):
        store, printed = stored_and_printed(RECORDING)
        woken = [it for it in printed.of("interval") if it.get("waker")]
        by_thread = [it for it in woken if it["waker"]["kind"] == "thread"]
        others = [it for it in woken if it["waker"]["kind"] not in ("thread", "unknown")]
        trace = Perfetto(self.export(store, "perfetto"))
        self.assert_same(
            (it[:4] for it in trace.wakeups if it[2]),
            ((it["tid"], it["begin_ns"], it["waker"]["tid"], it["waker"]["cpu"]) for it in by_thread),
        )
        self.assert_same((it[:2] for it in trace.wakeups if it[4]), ((it["tid"], it["begin_ns"]) for it in others))
        self.assert_same(
            ((it[0][0], it[2]) for it in trace.on("wake-ups")),
            ((it["tid"], it["begin_ns"]) for it in woken if it["waker"]["kind"] != "thread"),
        )
        self.assert_same(
            ((int(row["begin_ns"]), int(row["waker_tid"])) for row in self.table(store) if row["waker"] == "thread"),
            ((it["begin_ns"], it["waker"]["tid"]) for it in by_thread),
        )

    def test_perfetto_gets_the_schedule_and_every_doubt_about_it(self):
        self.assert_perfetto(RECORDING)

    @needs_shared
    @unittest.skipUnless(IS_THOROUGH, "set GAPWATCH_ALL_TRACES")
    def test_perfetto_gets_the_twins(self):
        for name in TWINS:
            with self.subTest(name):
                self.assert_perfetto(unpack("twins", name) / "lossy")

    def test_a_window_cuts_the_perfetto_trace(self):
        store, printed = stored_and_printed(RECORDING)
        gap = max(printed.of("gap"), key=lambda it: it["end_ns"] - it["begin_ns"])
        begin = (gap["begin_ns"] + gap["end_ns"]) // 2
        end = begin + 50_000_000
        trace = Perfetto(self.export(store, "perfetto", "--from", begin, "--to", end))
        self.assert_schedule(trace, printed, begin, end)
        self.assertTrue(all(begin <= it[2] <= it[3] <= end for it in trace.slices))

    def test_a_users_model_gets_a_track_for_each_instance(self):
        store, printed = stored_and_printed(ROOT / "tests/fuzz/pool", "--model", MODEL)
        slices = [it for it in Perfetto(self.export(store, "perfetto")).slices if "worker" in it[0][1]]
        self.assert_same((it[2:4] for it in slices), ((it["begin_ns"], it["end_ns"]) for it in printed.of("interval")))
        self.assertEqual(len({it[0] for it in slices}), len({it["key"] for it in printed.of("interval")}))

    @needs_shared
    def test_two_schedules_are_not_mixed(self):
        store, printed = stored_and_printed(RECORDING, unpack("public", "wget"))
        path = scratch() / "out"
        output = gapwatch("export", store, "--format", "perfetto", "--output", path)
        self.assertEqual((output.status, list(path.parent.iterdir())), (2, []))
        self.assertIn("--source", output.stderr)
        alone = stored_and_printed(RECORDING)[1]
        self.assert_schedule(Perfetto(self.export(store, "perfetto", "--source", alone.summary["source"])), alone)

    def test_a_failure_leaves_what_was_there(self):
        store, _ = stored_and_printed(RECORDING)
        folder, before = scratch(), store.read_bytes()
        (folder / "old").write_text("mine")
        (folder / "link").symlink_to(store)
        (folder / "old-link").symlink_to("old")
        for arguments, cause in (
            ((store, "--format", "csv", "--output", store), "the store itself"),
            ((store, "--format", "csv", "--output", folder / "link"), "the store itself"),
            ((store, "--format", "csv", "--output", f"{store}-wal"), "the store itself"),
            ((store, "--format", "csv", "--output", folder), "Is a directory"),
            ((store, "--format", "csv", "--output", folder / "absent/out"), "No such file"),
            ((store, "--format", "csv", "--output", "/dev/full"), "No space left"),
            ((store, "--format", "xlsx", "--output", folder / "old"), "neither csv nor perfetto"),
            ((store, "--format", "perfetto", "--output", folder / "old", "--records", "thread"), "--records"),
            ((store, "--output", folder / "old"), "usage"),
            ((store, "--format", "perfetto", "--output", folder / "old", "--from", "+1h"), "nothing was written"),
            ((store, "--format", "csv", "--output", folder / "old-link", "--from", "+1h"), "nothing was written"),
            ((RECORDING / "metadata", "--format", "csv", "--output", folder / "old"), "store"),
        ):
            output = gapwatch("export", *arguments)
            self.assertEqual(output.status, 2, arguments)
            self.assertIn(cause, output.stderr)
        output = gapwatch(
            *("export", store, "--format", "csv", "--output", folder / "old"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99999, 99999)),
        )
        self.assertEqual(output.status, 2)
        self.assertIn("File too large", output.stderr)
        self.assertEqual(sorted(path.name for path in folder.iterdir()), ["link", "old", "old-link"])
        self.assertEqual(((folder / "old").read_text(), store.read_bytes() == before), ("mine", True))
