"""Each shape of session that the real daemons can produce gives exact totals and no false alert."""

import time

from alerting import fetch, total
from harness import MODEL, analyze
from live_case import HOST, LARGE, SMALL, LiveTest, needs_lttng
from sandbox import finish_pool, wait_for


class Shapes(LiveTest):
    def setUp(self):
        super().setUp()
        self.start_daemons()

    def watch_session(self, *arguments, channel=LARGE, **options):
        url = self.box.create_session("s", channel, **options)
        return self.watch("--records", "all", *arguments, url).await_notice("watching")

    def configure_live(self, *create):
        """A session that is not started."""
        relay = f"net://127.0.0.1:{self.box.control_port}:{self.box.data_port}"
        self.box.lttng("create", "s", "--live=100000", f"--set-url={relay}", *create)
        self.box.lttng("enable-channel", "-u", "--subbuf-size=1M", "--num-subbuf=4", "jobs")
        self.box.lttng("add-context", "-u", "-c", "jobs", "-t", "vtid")

    def assert_quiet(self, run, events):
        self.assertEqual((run.status, run.summary["events"], run.of("alert")), (0, events, []), run.stderr)
        self.assertEqual((run.summary["gaps"], run.summary["incoherences"]), (0, 0))

    def assert_ends_quietly(self, watch, events, *arguments):
        self.box.lttng("destroy", "s")
        stored = analyze("--model", MODEL, "--records", "all", *arguments, self.box.traces)
        for run in (watch.finish(), stored):
            self.assert_quiet(run, stored.summary["events"] if events is None else events)

    def test_trace_file_rotation(self):
        watch = self.watch_session(channel="--subbuf-size=4k --num-subbuf=64 --tracefile-size=8k --tracefile-count=99")
        self.assert_ends_quietly(watch, self.trickle())
        self.assertTrue(list(self.box.traces.rglob("jobs_*_1")))

    def test_overwrite_mode(self):
        self.assert_ends_quietly(self.watch_session(channel=f"--overwrite {LARGE}"), self.trickle())

    @needs_lttng(14)
    def test_per_channel_buffers(self):
        watch = self.watch_session(channel=f"--buffer-allocation=per-channel {SMALL}")
        emitted = self.burst()
        self.box.lttng("destroy", "s")
        summary = watch.finish().summary
        self.assertEqual((summary["events"] + summary["events_lost"], summary["unexplained"]), (emitted, 0))
        self.assertEqual(watch.gaps, analyze("--model", MODEL, self.box.traces).gaps)
        self.assertEqual({gap["cpu"] for gap in watch.gaps}, {None})

    @needs_lttng(15)
    def test_ctf_1_8_from_a_tracer_that_prefers_ctf_2(self):
        self.configure_live("--trace-format=ctf-1.8")
        self.box.lttng("enable-event", "-u", "-c", "jobs", "pool:job_*")
        self.box.lttng("start")
        self.assert_ends_quietly(self.watch(self.box.url).await_notice("watching"), self.trickle())

    def test_a_session_that_is_started_later(self):
        self.configure_live()
        self.box.lttng("enable-event", "-u", "-c", "jobs", "pool:job_*")
        watch = self.watch(self.box.url).await_notice("watching")
        self.box.lttng("start")
        self.assert_ends_quietly(watch, self.trickle())

    def test_clear_is_no_loss(self):
        watch = self.watch_session()
        emitted = self.trickle()
        watch.await_record("interval")
        self.box.lttng("clear", "s")
        emitted += self.trickle()
        self.box.lttng("destroy", "s")
        self.assert_quiet(watch.finish(), emitted)
        # There is no gap if the watch fetched the packet that the clear flushes before it was removed.
        self.assertEqual([gap for gap in watch.gaps if gap["cause"] != "cleared"], [])

    def test_nothing_is_certain_while_the_session_is_stopped(self):
        watch = self.watch_session()
        pool = self.box.start_pool(workers=1, bursts=300, jobs=1, pause_ms=5)
        watch.await_record("source")
        wait_for(lambda: any(path.stat().st_size > 8192 for path in self.box.traces.rglob("jobs_?")), "events")
        self.box.lttng("stop", "s")
        stopped_ns = time.time_ns() + 50_000_000
        time.sleep(0.1)
        self.box.lttng("start", "s")
        finish_pool(pool)
        self.trickle()
        self.assert_ends_quietly(watch, None)
        certain = [(i["begin_ns"], i["end_ns"]) for i in watch.of("interval") if i["certainty"] == "certain"]
        self.assertEqual([span for span in certain if span[0] <= stopped_ns < span[1]], [])
        self.assertTrue(min(certain)[0] < stopped_ns < max(certain)[0])
        self.assertGreater(watch.summary["counters"]["tracer_pauses"], 0)

    def test_several_channels(self):
        self.configure_live()
        self.box.lttng("enable-event", "-u", "-c", "jobs", "pool:job_*")
        for name, events in (("copy", "pool:job_*"), ("setup", "pool:setup"), ("idle", "pool:none")):
            self.box.lttng("enable-channel", "-u", name)
            self.box.lttng("add-context", "-u", "-c", name, "-t", "vtid")
            self.box.lttng("enable-event", "-u", "-c", name, events)
        self.box.lttng("start")
        watch = self.watch(self.box.url).await_notice("watching")
        self.assert_ends_quietly(watch, 2 * self.trickle() + 1)

    def test_events_enabled_midway(self):
        watch = self.watch_session(events="pool:setup")
        self.trickle()
        watch.await_record("source")
        self.box.lttng("enable-event", "-u", "-c", "jobs", "pool:job_*")
        self.assert_ends_quietly(watch, self.trickle() + 2)
        self.assertEqual([source["models"] for source in watch.of("source")][-1], ["worker"])

    def test_a_filter(self):
        self.configure_live()
        self.box.lttng("enable-event", "-u", "-c", "jobs", "pool:job_start,pool:job_retry")
        self.box.lttng("enable-event", "-u", "-c", "jobs", "--filter=job < 50", "pool:job_end")
        self.box.lttng("start")
        watch = self.watch("--partial", "--records", "all", self.box.url).await_notice("watching")
        emitted = finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=70, pause_ms=0))
        self.box.lttng("destroy", "s")
        ends_filtered = sum(2 if job % 7 == 6 else 1 for job in range(50, 70))
        self.assertEqual((watch.finish().summary["events"], watch.of("alert")), (emitted - ends_filtered, []))
        self.assertNotIn("certain", {interval["certainty"] for interval in watch.of("interval")})

    def test_a_process_tracker(self):
        watch = self.watch_session("--partial")
        emitted = self.trickle()
        self.box.lttng("untrack", "-u", "--vpid", "--all")
        self.trickle()
        self.box.lttng("track", "-u", "--vpid", "--all")
        self.assert_ends_quietly(watch, emitted + self.trickle(), "--partial")

    def test_fifty_sessions_at_once(self):
        names = [f"s{number}" for number in range(50)]
        roomy = "--subbuf-size=32k --num-subbuf=32"  # While the consumer is behind, each tick uses up a sub-buffer.
        for number, name in enumerate(names):
            self.box.create_session(name, SMALL if number % 2 else roomy, 500_000)
        watch = self.watch("--listen", 0, self.box.url).await_notice("watching", len(names))
        emitted = finish_pool(self.box.start_pool(workers=2, bursts=3, jobs=1000, pause_ms=50))

        def has_consumer_caught_up():
            metrics = fetch(f"{watch.address}/metrics")[1]
            return all(total(metrics, "gapwatch_events_total", f'/{name}"') == emitted for name in names[::2])

        # A buffer that is still full when its session ends has no room for the packet that counts its last loss.
        watch.wait_for(has_consumer_caught_up, "the events of the sessions with room")
        self.box.destroy(*names)
        live, stored = (
            {row["source"]: (row["events"], row["events_lost"]) for row in run.of("summary")}
            for run in (watch.finish(), analyze(self.box.traces))
        )
        self.assertEqual({source: sum(row) for source, row in live.items()}, {f"{HOST}/{n}": emitted for n in names})
        self.assertEqual((live, len(watch.of("summary"))), (stored, len(names)))
        self.assertNotIn("session_gone", {alert["rule"] for alert in watch.of("alert")})
