"""Works out stays from babeltrace2's text, and holds the records of `stats` to them. It owes nothing to gapwatch."""

import functools
import math
import re
import subprocess
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

LINE = re.compile(r"\[(\d+)\.(\d{9})\] (?:\S+ )?(\S+): { cpu_id = (\d+) }(.*)")
CALL = re.compile(r"(?:compat_)?(?:(?:syscall_entry|sys)_(?P<entered>\w+)|syscall_exit_(?P<left>\w+)|exit_syscall)")
RT_SIGRETURN = 15  # It does not return to its caller.
CLOCKS_APART_NS = 3000
FIGURES = {"p50_ns": 50, "p90_ns": 90, "p99_ns": 99, "max_ns": 100}


class Event(NamedTuple):
    time: int
    cpu: int
    name: str
    fields: str

    def field(self, name):
        return int(re.search(rf' {name} = (?:\( [^:]*: container = )?(-?\w+)', self.fields)[1], 0)


class Stay(NamedTuple):
    tid: int | None
    name: str | int | None
    key: str | None
    begin: int
    end: int


@functools.cache
def read_events(folder):
    printed = subprocess.run(
        ["babeltrace2", "--clock-seconds", "--no-delta", folder], check=True, capture_output=True, errors="replace"
    )
    lines = (LINE.match(line) for line in printed.stdout.splitlines())
    return [Event(int(it[1] + it[2]), int(it[4]), it[3], it[5]) for it in lines if it]


def restore(lossy, full):
    """The lossy recording, with the events that it lost. Each session stamps an event by itself, the full one first."""
    times = defaultdict(list)
    for event in full:
        times[event[1:]].append(event.time)
    for event in lossy:
        if twins := times[event[1:]]:  # Each session has a state dump of its own.
            del twins[max(bisect_left(twins, event.time + CLOCKS_APART_NS) - 1, 0)]
    lost = (Event(time, *rest) for rest, twins in times.items() for time in twins)
    return sorted([*lossy, *(event for event in lost if lossy[0].time < event.time < lossy[-1].time)])


def is_preempted(state):
    return state in (0, 256, 512, 1024, 2048, 4096)


def waits(events):
    """Yields wake-ups and first runs."""
    wake = "sched_wakeup" if any(event.name == "sched_wakeup" for event in events) else "sched_waking"
    asleep, waiting = set(), {}
    for event in events:
        if event.name == "sched_switch":
            leaving, entering = event.field("prev_tid"), event.field("next_tid")
            waiting.pop(leaving, None)
            (asleep.discard if is_preempted(event.field("prev_state")) else asleep.add)(leaving)
            asleep.discard(entering)
            if entering in waiting:
                kind, begin = waiting.pop(entering)
                yield kind, Stay(entering, None, None, begin, event.time)
        elif event.name == wake and event.field("tid") in asleep:
            asleep.remove(event.field("tid"))
            waiting[event.field("tid")] = ("wakeup", event.time)
        elif event.name == "sched_wakeup_new":
            asleep.discard(event.field("tid"))
            waiting[event.field("tid")] = ("first_run", event.time)


def calls(events):
    running, inside = {}, {}
    for event in reversed(events):
        if event.name == "sched_switch":
            running[event.cpu] = event.field("prev_tid")
    for event in events:
        if event.name == "sched_switch":
            running[event.cpu] = event.field("next_tid")
        elif (call := CALL.fullmatch(event.name)) and event.cpu in running:
            tid = running[event.cpu]
            name, begin = inside.pop(tid, (None, 0))
            if call["entered"] == "unknown" and event.field("id") == RT_SIGRETURN:
                continue
            if call["entered"]:
                inside[tid] = (call["entered"], event.time)
            elif name and call["left"] in (name, None):
                yield "syscall", Stay(tid, name, None, begin, event.time)


def interrupts(events):
    inside = {}
    for event in events:
        if found := re.fullmatch(r"(?:irq_)?(handler|softirq)_(entry|exit)", event.name):
            kind, number = ("irq", event.field("irq")) if found[1] == "handler" else ("softirq", event.field("vec"))
            if found[2] == "entry":
                inside[kind, event.cpu] = (number, event.time)
            elif inside.get((kind, event.cpu), [None])[0] == number:
                yield kind, Stay(None, number, str(event.cpu), inside.pop((kind, event.cpu))[1], event.time)


def stays_of(events):
    found = defaultdict(list)
    for finder in (waits, calls, interrupts):
        for kind, stay in finder(events):
            found[kind].append(stay)
    return found


def grouped(stays, by):
    groups = defaultdict(list)
    for stay in stays:
        groups[getattr(stay, {"thread": "tid"}.get(by, by))].append(stay.end - stay.begin)
    return groups


def label(record, by):
    if by == "name" and record["number"] is not None:
        return record["number"]
    return record[{"thread": "tid"}.get(by, by)]


def figures(lengths):
    ranked = sorted(lengths)
    return {"count": len(ranked)} | {
        name: ranked[math.ceil(len(ranked) * percent / 100) - 1] for name, percent in FIGURES.items() if ranked
    }


def holds(bounds, value, slack=0):
    return bounds["min"] - slack <= value and (bounds["max"] is None or value <= bounds["max"] + slack)


def broken_bounds(records, groups, by, slack_ns=0):
    """Each figure of the truth that its range misses. A group with no record may have been in the gaps alone."""
    for record in records:
        lengths = groups.get(label(record, by), [])
        for name, value in figures(lengths).items():
            bounds = record[name]
            if not holds(bounds, value, slack_ns * (name != "count")) or not holds(bounds, bounds["estimate"]):
                yield label(record, by), name, value, bounds
        for bin in record["histogram"] if not slack_ns else []:
            if not holds(bin["count"], count := sum(bin["from_ns"] <= length < bin["to_ns"] for length in lengths)):
                yield label(record, by), bin["from_ns"], count, bin["count"]


def inexact(records, groups, by):
    """The same where nothing was lost: counts and maxima are exact, and the rest within 1%."""
    yield from broken_bounds(records, groups, by)
    yield from ((missing, "no record") for missing in groups.keys() - {label(record, by) for record in records})
    for record in records:
        for name in ("count", *FIGURES):
            low, high = record[name]["min"], record[name]["max"]
            if high is None or high - low > (0 if name in ("count", "max_ns") else low / 100):
                yield label(record, by), name, record[name]
