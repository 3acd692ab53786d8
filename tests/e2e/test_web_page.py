"""The page, in a real Chromium."""

import json
import re
import shutil

from browser import served_address
from harness import MODEL, RECORDING, Watch, analyze, scratch
from live_case import HOST, SMALL
from page_case import ENTER, ESCAPE, PageTest, by_id, clock
from sandbox import wait_for
from web_case import GARBAGE, SCRIPT, Server

RED_PIXELS = """
const plot = document.getElementById("plot");
const red = getComputedStyle(document.documentElement).getPropertyValue("--bad").trim();
const pixels = new Uint32Array(plot.getContext("2d").getImageData(0, 0, plot.width, plot.height).data.buffer);
const [r, g, b] = [1, 3, 5].map((at) => parseInt(red.slice(at, at + 2), 16));
return pixels.filter((pixel) => pixel === (0xff000000 | (b << 16) | (g << 8) | r) >>> 0).length;"""


class Page(PageTest):
    def check_repair(self, printed):
        """Holds the open repair to the records."""
        browser = self.browser
        browser.await_text("#details", "Incoherence at")
        place = self.place()
        kind, tid, model = re.fullmatch(r"(.)(\d+)\.\w+\.(.+)", place["id"]).groups()

        def is_its(record):
            return record["model"] == model and (kind != "t" or record["tid"] == int(tid))

        (found,) = (each for each in printed.of("incoherence") if each["time_ns"] == int(place["at"]) and is_its(each))
        self.assertTrue(found["inferred"])
        self.assert_panel(browser.texts(".steps li"), found, by_id(printed.of("inferred") + printed.of("gap")))

    def test_a_live_overflow_appears_and_its_repair_is_explained(self):
        browser = self.browser
        self.start_daemons()
        watch = Watch(self, "--listen", 0, "--records=all", "--model", MODEL, self.box.url)
        browser.open(served_address(watch.await_notice("serving").stderr))
        browser.await_text("#waiting", "Waiting for a session")
        browser.run("window.isSamePage = true")
        self.box.create_session("s", SMALL)
        self.box.start_pool(workers=1, bursts=1, jobs=5, pause_ms=0)
        browser.await_text("#verdict", "No loss so far")
        self.assertEqual(browser.texts("#link, #alerts"), ["Live", "No alert has been raised."])

        self.burst()
        browser.await_text("#verdict h1", "Losing events on CPU")
        browser.await_text("#alerts .alert", "events_lost")
        self.assertTrue(browser.run('return document.querySelector("#rates .lost[d^=M]")'))
        self.assertIn(f"{HOST}/s", browser.run("return document.title"))
        browser.click("#tabs a:nth-child(2)")
        followed = browser.await_drawing()
        self.burst()
        wait_for(lambda: browser.await_drawing()[1] > followed[1], "the timeline to follow")
        browser.press("f")
        browser.await_text("#follow", "Follow")
        paused = browser.await_drawing()
        # Not every loss leaves a worker in a state that its next event contradicts.
        wait_for(lambda: self.burst() and watch.of("incoherence"), "an incoherence")
        self.assertEqual(browser.await_drawing(), paused)
        browser.click("#tabs a")
        self.box.destroy("s")
        watch.await_record("summary")
        browser.await_text("#link", "Session ended")
        browser.await_text("#verdict h1", f"{watch.summary['events_lost']:,} events lost")

        # By keyboard, since the link moves when an alert resolves. Not every alert has a gap.
        browser.await_text("#alerts .button", "Show gap")
        browser.run('document.querySelector("#alerts .button[href*=pick]").focus()')
        browser.press(ENTER)
        details = browser.await_text("#details", "Gap on CPU")
        gap = {gap["id"]: gap for gap in watch.gaps}[self.place()["id"]]
        self.assertIn(gap["id"], [each for alert in watch.of("alert") for each in alert["gaps"] or []])
        self.assertIn(clock(gap["begin_ns"]), details)
        self.assertRegex(details, f"{gap['events_lost']:,} events? lost")
        begin, end = browser.await_drawing()
        band = browser.box("#plot")["width"] * (gap["end_ns"] - gap["begin_ns"]) / (end - begin)
        self.assertGreater(browser.run(RED_PIXELS), band)
        browser.press(ESCAPE + "0r")
        self.check_repair(watch)
        self.assertTrue(browser.run("return window.isSamePage"))
        self.assertEqual(browser.errors(), [])

        watch.close()
        browser.await_text("#link", "Disconnected")
        browser.await_text("#trouble", "gapwatch does not answer")
        browser.call("/url", {"url": "about:blank"})
        self.assertEqual([error for error in browser.errors() if "net::ERR_" not in error], [])

    def test_a_click_on_a_marker_opens_its_repair_and_the_address_shares_it(self):
        found = next(each for each in self.printed.of("incoherence") if each["model"] == "syscall" and each["gap"])
        at = found["time_ns"]
        self.open_timeline(models="syscall", filter=found["tid"], **{"from": at - 500, "to": at + 500})
        plot = self.browser.box("#plot")
        self.browser.drag((plot["x"] + plot["width"] / 2, plot["y"] + 5))
        self.check_repair(self.printed)
        self.assertEqual(self.place()["at"], str(at))
        seen = self.browser.texts("#details, #names"), self.browser.await_drawing()
        self.browser.open(self.browser.run("return location.href"))
        drawn = self.browser.await_drawing()
        self.assertEqual((self.browser.texts("#details, #names"), drawn), seen)

    def test_zoom_and_pan_are_exact_to_the_nanosecond(self):
        begin = self.printed.gaps[0]["begin_ns"] | 1
        self.assertEqual(self.open_timeline(**{"from": begin, "to": begin + 4000}), (begin, begin + 4000))
        for keys, first, end in (("+", 1000, 3000), ("d", 1400, 3400), ("a-", 0, 4000)):
            self.browser.press(keys)
            self.assertEqual(self.browser.await_drawing(), (begin + first, begin + end), keys)
        plot, axis = self.browser.box("#plot"), self.browser.box("#axis")
        left, width = plot["x"], plot["width"]
        for y, start, stop, first, end in ((plot["y"], 0.75, 0.25, 2000, 6000), (axis["y"], 0.25, 0.5, 3000, 4000)):
            self.browser.drag((left + start * width, y + 9), (left + stop * width, y + 9))
            for drawn, expected in zip(self.browser.await_drawing(), (first, end)):
                self.assertAlmostEqual(drawn - begin, expected, delta=10)
        self.browser.press("0")
        summary = self.printed.summary
        self.assertEqual(self.browser.await_drawing(), (summary["begin_ns"], summary["end_ns"] + 1))

    def test_a_link_is_not_undone_by_the_move_before_it(self):
        self.open_timeline()
        script = """const { move } = await import("./place.js");
            const [later, due] = [window.setTimeout, []];
            window.setTimeout = (action) => due.push(action);
            move({ top: "1" });
            window.setTimeout = later;
            location.hash = "view=overview";
            due.forEach((action) => action());
            return [due.length, location.hash];"""
        self.assertEqual(self.browser.run(f"return (async () => {{ {script} }})()"), [1, "#view=overview"])

    def test_the_overview_of_a_recording_offers_no_resize_and_owns_up_to_its_averages(self):
        self.browser.open(self.recorded.address)
        self.browser.await_text("#rates", "spread evenly")
        self.assertNotIn("gapwatch resize", self.browser.await_text("#advice", "This session has ended"))

    def test_names_from_the_trace_are_text(self):
        self.browser.open(self.recorded.address)
        self.browser.await_text("#threads", SCRIPT)
        self.browser.click("#tabs a:nth-child(2)")
        self.browser.await_text("#names", GARBAGE[:7])
        self.browser.press("/<scr" + ENTER)
        wait_for(lambda: set(self.browser.texts("#names .who")) == {"CPU 0", "CPU 1", SCRIPT}, "the filter")
        self.assertEqual(self.browser.run("return document.scripts.length"), 1)
        self.browser.press("/x" + ENTER)
        self.browser.await_text("#note", "No thread matches “<scrx”")

    def test_the_theme_follows_the_system_until_it_is_chosen(self):
        def is_dark():
            colour = self.browser.run("return getComputedStyle(document.body).backgroundColor")
            return int(re.search(r"\d+", colour)[0]) < 128

        self.addCleanup(self.browser.prefer, "light")
        self.browser.prefer("dark")
        self.open_timeline()
        self.assertTrue(is_dark())
        self.browser.click("#theme")
        self.open_timeline()
        self.assertFalse(is_dark())

    def test_hosts_are_listed_worst_first(self):
        store = scratch() / "store"
        expected = []
        # One CPU's stream, or both, make hosts that lost different shares.
        for letter, left_out in (("a", "channel0_0"), ("b", "none"), ("c", "channel0_1")):
            trace = shutil.copytree(RECORDING, scratch() / "trace", ignore=shutil.ignore_patterns(left_out))
            metadata = (trace / "metadata").read_bytes()
            (trace / "metadata").write_bytes(metadata.replace(b'hostname = "', b'hostname ="' + letter.encode()))
            summary = analyze("--store", store, trace).summary
            expected.append((summary["events_lost"] / summary["events"], summary["source"]))
        expected = [source for _, source in sorted(expected, reverse=True)]
        self.browser.open(Server(self.addCleanup, store).address + "#view=hosts")
        self.browser.await_text("#hosts-title", "3 sessions")
        self.assertEqual(self.browser.texts("#hosts-list a"), [source.split("/")[0] for source in expected])
        self.browser.click("#hosts-list tr:last-child a")
        self.browser.await_text("#verdict h1")
        self.assertEqual(self.browser.run('return document.getElementById("source").value'), expected[-1])

    def test_long_integers_are_parsed_exactly_and_strings_are_left_alone(self):
        self.browser.open(self.recorded.address)
        given = {"a_ns": 2**63 - 1, "b_ns": -5, "c": 2**64 - 1, "d": 0.5, "e": '"x_ns":12345678901234567891\\'}
        script = """return import("./api.js").then(({ parse }) =>
            Object.values(parse(arguments[0])).map((value) => [typeof value, String(value)]))"""
        parsed = self.browser.run(script, json.dumps(given, separators=(",", ":")))
        kinds = ("bigint", "bigint", "string", "number", "string")
        self.assertEqual(parsed, [[kind, str(value)] for kind, value in zip(kinds, given.values())])
