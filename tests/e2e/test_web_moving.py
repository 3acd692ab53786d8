"""Moving about the page."""

import os
import shutil
import unittest.mock
import urllib.parse

from harness import MODEL, RECORDING, ROOT, analyze, scratch
from page_case import ESCAPE, PageTest, clock
from sandbox import wait_for
from web_case import SCRIPT, Server, stored_recording

POOL = ROOT / "tests/fuzz/pool"
LEGEND = 'return [...document.querySelectorAll("#legend span")].map((e) => [e.innerText, e.firstChild.toDataURL()])'


class Moving(PageTest):
    def serve(self, *arguments):
        store = scratch() / "store"
        printed = analyze("--records=all", "--store", store, *arguments)
        return Server(self.addCleanup, store), printed

    def serve_pool_by_two_keys(self):
        model = scratch() / "model.yaml"
        model.write_text(
            "name: a_model_with_a_long_name\nkey: [vtid, job]\nstates: [waiting, working]\ntransitions:\n"
            "  - {event: 'pool:job_start', from: waiting, to: working}\n"
            "  - {event: 'pool:job_end', from: working, to: waiting}\n"
        )
        return self.serve("--model", model, POOL)

    def walk(self, key):
        """Presses a key until it leads nowhere, and returns the time and row of each stop."""
        stops = []
        while True:
            before = self.selected()
            self.browser.press(key)
            wait_for(lambda: self.is_at_end() or self.selected() != before, "a step")
            if self.is_at_end():
                return stops
            place = self.place()
            stops.append((int(place["at"]), place["id"]))

    def is_at_end(self):
        return "There is no" in "".join(self.browser.texts("#note"))

    def selected(self):
        place = dict(urllib.parse.parse_qsl(self.browser.run("return location.hash.slice(1)")))
        return place.get("at"), place.get("id")

    def test_stepping_visits_every_repair_and_stays_within_the_filter(self):
        found = self.printed.of("incoherence")
        self.assertLess(len({each["time_ns"] for each in found}), len(found))
        self.open_timeline()
        forward = self.walk("r")
        self.assertEqual([at for at, _ in forward], sorted(each["time_ns"] for each in found))
        self.browser.press("+")
        wait_for(lambda: not self.is_at_end(), "the notice to go")
        self.assertEqual(self.walk("R"), forward[-2::-1])
        tid = next(each["tid"] for each in found if each["model"] == "thread")
        self.open_timeline(filter=tid)
        own = [each["time_ns"] for each in found if each["tid"] == tid and each["model"] in ("thread", "syscall")]
        self.assertEqual([at for at, _ in self.walk("r")], sorted(own))
        self.assertEqual(self.place()["filter"], str(tid))

    def test_a_double_click_keeps_the_moment_under_the_pointer(self):
        begin, end = self.open_timeline()
        plot = self.browser.box("#plot")
        x = round(plot["x"] + 0.9 * plot["width"])
        click = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        move = {"type": "pointerMove", "x": x, "y": round(plot["y"] + 15)}
        self.browser.act("pointer", move, *click, {"type": "pause", "duration": 100}, *click)
        wait_for(lambda: self.browser.await_drawing() != (begin, end), "the zoom")
        (first, last), after = self.browser.await_drawing(), self.browser.box("#plot")
        moment = round((end - begin) * (x - plot["x"]) / plot["width"]) + begin
        self.assertAlmostEqual(after["x"] + after["width"] * (moment - first) / (last - first), x, delta=2)
        self.assertAlmostEqual((end - begin) / (last - first), 4, places=2)

    def test_times_are_in_the_server_s_zone_which_is_named(self):
        with unittest.mock.patch.dict(os.environ, TZ="XXX-05:30"):
            server = Server(self.addCleanup, stored_recording()[0])
        self.browser.open(server.address)
        self.assertEqual(self.browser.await_text("#zone"), "UTC+05:30")
        seconds = min(gap["begin_ns"] for gap in self.printed.gaps) // 10**9 + 19800
        self.browser.await_text("#verdict p", f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}")

    def test_rows_are_found_as_they_are_printed_and_long_names_are_told_apart(self):
        tid = next(each["tid"] for each in self.printed.of("interval") if each["comm"] == SCRIPT)
        self.open_timeline(filter=f"{SCRIPT} ({tid})")
        self.assertEqual(self.browser.texts("#names .small"), [str(tid)])
        server, printed = self.serve_pool_by_two_keys()
        keys = {each["key"] for each in printed.of("interval")}
        tid = min(keys).split("/")[0]
        for words, count in (
            (tid, sum(key.startswith(f"{tid}/") for key in keys)),
            ("a_model_with_a_long_name", len(keys)),
            (f"a_model_with_a_long_name {max(keys, key=len)}", 1),
        ):
            rows = server.get("rows", filter=words, limit=100_000)["rows"]
            self.assertEqual(sum(row["model"] != "cpu" for row in rows), count, words)
        self.open_timeline(server, filter=tid)
        script = """return [...document.querySelectorAll("#names .who span:last-child")].map((e) =>
            [e.innerText, e.getBoundingClientRect().right <= e.parentNode.getBoundingClientRect().right + 1])"""
        ends = self.browser.run(script)
        self.assertGreater(len(ends), 5)
        self.assertEqual(len({text for text, is_in_sight in ends if is_in_sight}), len(ends))

    def test_colours_do_not_depend_on_what_was_seen_before(self):
        server, printed = self.serve("--model", MODEL, POOL)
        self.open_timeline(server)
        whole = dict(self.browser.run(LEGEND))
        for state in {each["state"] for each in printed.of("interval")} - {None, "idle"}:
            alike = (each for each in printed.of("interval") if each["state"] == state)
            one = max(alike, key=lambda each: each["end_ns"] - each["begin_ns"])
            self.open_timeline(server, filter=one["tid"], **{"from": one["begin_ns"] + 1, "to": one["end_ns"] - 1})
            self.assertEqual(dict(self.browser.run(LEGEND))[state], whole[state], state)

    def test_the_keyboard_selects_intervals_and_keeps_the_focus(self):
        browser = self.browser
        self.open_timeline()
        for keys, title in (("j", "CPU 0"), ("j", "CPU 1"), ("k", "CPU 0")):
            browser.press(keys)
            browser.await_text("#details h2", title)
        intervals = [each for each in self.printed.of("interval") if (each["model"], each["cpu"]) == ("cpu", 0)]
        at = int(self.place()["at"])
        (here,) = (each for each in intervals if each["begin_ns"] <= at < each["end_ns"])
        browser.press("n")
        browser.await_text("#details", f"From\n{clock(here['end_ns'])}")
        browser.press("p")
        browser.await_text("#details", f"From\n{clock(here['begin_ns'])}")
        browser.run('document.querySelector("#details button").focus()')
        browser.press(ESCAPE)
        self.assertEqual(browser.run("return document.activeElement.id"), "scroller")

    def test_a_click_where_there_is_no_interval_says_what_is_there(self):
        server, printed = self.serve_pool_by_two_keys()
        last = max(printed.of("interval"), key=lambda each: each["begin_ns"])
        rows = server.get("rows", filter=last["key"])["rows"]
        at = printed.summary["begin_ns"] + 1
        for row, said in ((rows[0], "read in the 1 ms around"), (rows[-1], "had not been seen yet")):
            self.open_timeline(server, pick="interval", id=row["id"], at=at, **{"from": at - 1, "to": at + 999})
            self.browser.await_text("#details", said)

    def test_a_damaged_address_gives_an_error_and_a_way_out(self):
        self.expected_errors = ("status of 400",)
        for address in ("last=soon", "view=timeline&sort=best", "view=timeline&from=1&to=9999999999999999999"):
            self.browser.open(f"{self.recorded.address}#{address}")
            self.browser.await_text("#waiting", "This address is damaged")
        self.browser.click("#waiting a")
        self.browser.await_text("#verdict h1", "events lost")

    def test_a_path_prefix_with_no_slash_gives_the_page_or_the_reason(self):
        self.expected_errors = ("status of 404", "Refused to apply style")
        self.browser.open(self.recorded.address.replace("/?", "?"))
        self.browser.await_text("#verdict h1", "events lost")
        self.browser.open(self.recorded.address.replace("ops/gapwatch/", "careless"))
        self.browser.await_text("#waiting", "the address must end in a slash")

    def test_a_phone_has_the_figures_the_legend_and_the_help(self):
        trace = shutil.copytree(RECORDING, scratch() / "trace")
        metadata = (trace / "metadata").read_bytes()
        (trace / "metadata").write_bytes(metadata.replace(b'hostname = "', b'hostname ="x'))
        server, printed = self.serve(trace, RECORDING)
        self.browser.resize(360, 700)
        self.addCleanup(self.browser.resize, 1280, 720)
        self.browser.open(server.address + "#view=hosts")
        self.browser.await_text("#hosts-list td", f"{printed.of('summary')[0]['events_lost']:,}")
        self.assertLessEqual(self.browser.box("#hosts table")["width"], 360)
        self.open_timeline(server)
        self.browser.await_text("#legend", "inferred")
        self.browser.click("#help")
        self.browser.await_text("#manual", "Keys and mouse")
