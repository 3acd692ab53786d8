"""--incidents, judged by what babeltrace2 reads from them."""

import json
import re
import stat
import subprocess
import unittest

from harness import RECORDING, ROOT, analyze, gapwatch, scratch
from live_case import LARGE, SMALL, LiveTest
from sandbox import finish_pool, wait_for

LATE = ROOT / "recordings/late"


def read(folder):
    """Its events by time, and the counts that babeltrace2 warns of. One that it cannot count is None."""
    done = subprocess.run(["babeltrace2", "--clock-seconds", "--no-delta", folder], check=True, capture_output=True)
    events = [(int(re.sub(rb"\D", b"", line[: line.index(b"]")])), line) for line in done.stdout.splitlines()]
    losses = re.findall(rb"WARNING: Tracer (?:discarded (\d+)|may)", done.stderr)
    return events, [int(count) if count else None for count in losses]


def incidents(folder):
    return sorted(folder.glob("2*"))


def counts(gaps):
    return {(gap["rise"], gap["events_lost"]) for gap in gaps if gap["events_lost"]}


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class OnDisk(unittest.TestCase):
    def test_a_late_wake_up_keeps_every_event_around_it_and_no_more(self):
        folder = scratch()
        run = analyze(LATE, "--limit=wakeup:control<1ms", "--incidents", folder, "--incidents-around=20ms")
        alert = next(alert for alert in run.of("alert") if alert["rule"] == "late")
        (incident,) = (path for path in incidents(folder)[:1] if path.name.endswith(f"-late-{alert['id']}"))
        self.assertIn(str(incident), run.stderr)
        self.assertEqual(json.loads((incident / "alerts.jsonl").read_text().splitlines()[0]), alert)
        (kept, losses), (whole, _) = read(incident), read(LATE)
        around = [event for event in whole if abs(event[0] - alert["time_ns"]) <= 20_000_000]
        self.assertTrue(around and set(around) <= set(kept) <= set(whole))
        self.assertEqual(losses, [])
        self.assertEqual({stat.S_IMODE(path.stat().st_mode) & 0o77 for path in folder.rglob("*")}, {0})

    def test_the_oldest_incidents_make_room_and_nothing_else_does(self):
        folder = scratch()
        (folder / "notes").write_bytes(bytes(2 << 20))
        for day in (1, 2, 3):
            old = folder / f"2001010{day}T000000.000Z-late-00ff"
            old.mkdir()
            (old / "alerts.jsonl").write_bytes(bytes(300_000))
        analyze(RECORDING, "--incidents", folder, "--incidents-max-size=1M")
        self.assertEqual([path.name[:8] for path in incidents(folder)][:-1], ["20010103"])
        self.assertLessEqual(sum(map(size_of, incidents(folder))), 1 << 20)
        self.assertTrue((folder / "notes").exists())

    def test_a_folder_that_cannot_be_used_is_an_error_at_the_start(self):
        run = gapwatch("analyze", RECORDING, "--incidents", RECORDING / "metadata")
        self.assertEqual((run.status, run.text), (2, ""))
        self.assertIn("Not a directory", run.stderr)


class Live(LiveTest):
    def test_each_loss_has_its_own_counts_and_a_healthy_session_none(self):
        self.start_daemons()
        folder = scratch()
        lossy, healthy = self.box.create_session("lossy", SMALL), self.box.create_session("healthy", LARGE)
        options = ("--incidents", folder, "--incidents-around=1s", "--rule=events_lost.resolve_after=1s")
        watch = self.watch(*options, "--rule=state_corrupted.enabled=false", lossy, healthy).await_notice("watching", 2)
        for count in (1, 2):
            finish_pool(self.box.start_pool(workers=2, bursts=1, jobs=5000, pause_ms=0))
            self.trickle()  # Its packets tell of the last loss.
            wait_for(lambda: len(incidents(folder)) == count, "the incident")
            watch.wait_for(lambda: sum(it["status"] == "resolved" for it in watch.of("alert")) == count, "its end")
        self.box.destroy("lossy", "healthy")
        watch.finish()
        for incident in incidents(folder):
            events, losses = read(incident)
            alert = json.loads((incident / "alerts.jsonl").read_text().splitlines()[0])
            kept = analyze(incident)
            summary = kept.summary
            # Its packets may reach further, and then tell of more.
            due = counts(gap for gap in watch.gaps if alert["begin_ns"] <= gap["outer_end_ns"] <= alert["end_ns"] + 1e9)
            self.assertTrue(due)
            self.assertEqual(due - counts(kept.gaps), set())
            self.assertEqual(counts(kept.gaps) - counts(watch.gaps), set())
            self.assertEqual((summary["source"].split("/")[1], summary["events"]), ("lossy", len(events)))
            # babeltrace2 gives no count for a stream's first packet.
            self.assertTrue(sum(filter(None, losses)) == summary["events_lost"] or None in losses, losses)
        self.assertEqual(len(incidents(folder)), 2)
