"""Holds the records of a lossy recording to a full recording of the same run.

babeltrace2 reads both, so the truth owes nothing to gapwatch. It covers the scheduler's events."""

import re
import subprocess
from bisect import bisect_right
from collections import Counter, defaultdict
from typing import NamedTuple

LINE = re.compile(r"\[(\d+)\.(\d{9})\] \S+ (\w+): { cpu_id = (\d+) }, (.*)")
PREEMPTED = (0, 256)  # Values of prev_state.
FOR_EVER = 1 << 63


class Event(NamedTuple):
    time: int
    cpu: int
    name: str
    fields: str

    def field(self, name):
        return int(re.search(rf" {name} = (\d+)", self.fields)[1])


def read_streams(folder):
    printed = subprocess.run(
        ["babeltrace2", "--clock-seconds", "--no-delta", folder], check=True, capture_output=True, text=True
    )
    streams = defaultdict(list)
    for line in printed.stdout.splitlines():
        seconds, nanoseconds, name, cpu, fields = LINE.fullmatch(line).groups()
        streams[int(cpu)].append(Event(int(seconds + nanoseconds), int(cpu), name, fields))
    return streams


def find_copies(kept, full):
    """For each event that was kept, its place in the full stream: that of the equal event that is nearest in time."""
    places = defaultdict(list)
    for at, event in enumerate(full):
        places[event.name, event.fields].append(at)
    copies = [min(places[it.name, it.fields], key=lambda at: abs(full[at].time - it.time)) for it in kept]
    assert copies == sorted(set(copies)), "the recordings are not of one run"
    return copies


class History:
    """The states of one thread, or the occupants of one CPU. Before the first change, that is None."""

    def __init__(self):
        self.times, self.states = [0], [None]

    def enter(self, time, state):
        self.times.append(time)
        self.states.append(state)

    def time_in(self, state, begin, end):
        total = 0
        for at in range(bisect_right(self.times, begin) - 1, bisect_right(self.times, end)):
            if self.states[at] == state:
                left = self.times[at + 1] if at + 1 < len(self.times) else FOR_EVER
                total += min(left, end) - max(self.times[at], begin)
        return total


class Truth:
    def __init__(self, folder):
        self.kept, self.lost = 0, []
        self.threads, self.cpus = defaultdict(History), defaultdict(History)
        full, lossy = read_streams(folder / "full"), read_streams(folder / "lossy")
        for cpu, kept in lossy.items():
            copies = find_copies(kept, full[cpu])
            self.kept += len(kept)
            self.lost += [full[cpu][at] for at in set(range(copies[0], copies[-1])) - set(copies)]
            # Each session stamps an event by itself. With the lossy one's times, the comparison needs no tolerance.
            for at, event in zip(copies, kept):
                full[cpu][at] = event
        for event in sorted(event for stream in full.values() for event in stream):
            self.follow(event)

    def follow(self, event):
        """A running thread's state is the number of its CPU."""
        if event.name == "sched_switch":
            left_as = "runnable" if event.field("prev_state") in PREEMPTED else "blocked"
            self.threads[event.field("prev_tid")].enter(event.time, left_as)
            self.threads[event.field("next_tid")].enter(event.time, event.cpu)
            self.cpus[event.cpu].enter(event.time, event.field("next_tid"))
        elif event.name in ("sched_wakeup", "sched_wakeup_new"):
            thread = self.threads[event.field("tid")]
            if thread.states[-1] in (None, "blocked"):
                thread.enter(event.time, "runnable")

    def judge(self, interval):
        """The interval's time that is right, and that which is wrong. The full recording does not show the rest."""
        if interval["model"] == "cpu":
            history, claim = self.cpus[interval["cpu"]], interval["running_tid"] if interval["state"] == "busy" else 0
        else:
            history = self.threads[interval["tid"]]
            claim = interval["cpu"] if interval["state"] == "running" else interval["state"]
        begin, end = interval["begin_ns"], interval["end_ns"]
        right = history.time_in(claim, begin, end)
        return right, end - begin - right - history.time_in(None, begin, end)

    def cpu_time(self, record):
        thread = self.threads[record["tid"]]
        return sum(thread.time_in(cpu, record["begin_ns"], record["end_ns"]) for cpu in self.cpus)

    def worst_wait(self, tid, begin, end):
        """The longest time from a wake-up to the CPU that lies within the span."""
        times, states = self.threads[tid].times, self.threads[tid].states
        woken = (at for at in range(1, len(times) - 1) if states[at] == "runnable" and states[at - 1] not in self.cpus)
        waits = (times[at + 1] - times[at] for at in woken if begin <= times[at] and times[at + 1] <= end)
        return max(waits, default=0)


def count_errors(truth, summary, gaps):
    lost_by_cpu = Counter(event.cpu for event in truth.lost)
    for gap in gaps:
        lost_by_cpu[gap["cpu"]] -= gap["events_lost"] or 0
    errors = (summary["events"] - truth.kept, summary["events_lost"] - len(truth.lost), *lost_by_cpu.values())
    return sum(map(abs, errors))


def is_covered(event, gaps):
    return any(gap["cpu"] == event.cpu and gap["outer_begin_ns"] <= event.time <= gap["outer_end_ns"] for gap in gaps)


def count_broken_latencies(truth, summary, threads):
    """A wait can be reported in a later record of its thread, so each thread's records are taken together."""
    broken = 0
    for tid in {record["tid"] for record in threads}:
        bounds = [record["wakeup_latency_ns"] for record in threads if record["tid"] == tid]
        worst = truth.worst_wait(tid, summary["begin_ns"], summary["end_ns"])
        broken += not max(it["certain"] for it in bounds) <= worst <= max(it["possible"] for it in bounds)
    return broken


def faults(truth, records):
    """What must be 0, and is not."""
    (summary,), gaps, threads = records["summary"], records["gap"], records["thread"]
    found = {
        "miscounted": count_errors(truth, summary, gaps),
        "uncovered": sum(not is_covered(event, gaps) for event in truth.lost),
        "certain_wrong_ns": sum(truth.judge(it)[1] for it in records["interval"] if it["certainty"] == "certain"),
        "bounds_broken": sum(not it["cpu_ns"]["min"] <= truth.cpu_time(it) <= it["cpu_ns"]["max"] for it in threads),
        "latency_broken": count_broken_latencies(truth, summary, threads),
    }
    return {name: count for name, count in found.items() if count}


def shares(truth, records):
    """How much was said, since silence has no faults, and how good the guesses are."""
    (summary,) = records["summary"]
    right, wrong = Counter(), Counter()
    for interval in records["interval"]:
        if interval["certainty"] != "unknown":
            kind = interval["model"], interval["certainty"]
            right_ns, wrong_ns = truth.judge(interval)
            right[kind] += right_ns
            wrong[kind] += wrong_ns

    def guessed_right(model):
        kind = model, "inferred"
        return right[kind] / max(right[kind] + wrong[kind], 1)

    all_cpus = len(truth.cpus) * (summary["end_ns"] - summary["begin_ns"])
    busy = sum(truth.cpu_time(summary | {"tid": tid}) for tid in list(truth.threads) if tid)
    runs = (it for it in records["interval"] if it["state"] == "running" and it["certainty"] == "certain")
    return {
        "cpus_certain": right["cpu", "certain"] / all_cpus,
        "runs_certain": sum(truth.judge(it)[0] for it in runs) / busy,
        "cpu_time_bounded": sum(map(truth.cpu_time, records["thread"])) / busy,
        "who_ran": guessed_right("cpu"),
        "state_right": guessed_right("thread"),
    }
