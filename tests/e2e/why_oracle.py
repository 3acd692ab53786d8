"""Works out what `why` should say of a lossless kernel trace, from babeltrace2's output alone."""

import re
import subprocess
from bisect import bisect_right
from collections import Counter, defaultdict

LINE = re.compile(r"\[(\d+)\.(\d{9})\] (?:\S+ )?(\w+): { cpu_id = (\d+) }, .*?({ [^{]*)?$")
FIELD = re.compile(r'(\w+) = (?:\( .*? : container = )?(-?\d+\b|"[^"]*")')
FOR_EVER = 1 << 63
UNSEEN = "a thread on the way has had no event yet"
TIMED_OUT = {("futex", -110), ("rt_sigtimedwait", -11)} | {
    (call, 0) for call in "nanosleep clock_nanosleep poll ppoll select pselect6 epoll_wait epoll_pwait".split()
}


class History:
    def __init__(self):
        self.times, self.values = [0], [None]

    def enter(self, time, value):
        self.times.append(time)
        self.values.append(value)

    def at(self, time):
        return self.values[bisect_right(self.times, time) - 1]

    def pieces(self, begin, end):
        """Each with its place in the history."""
        at = bisect_right(self.times, begin) - 1
        while begin < end:
            until = min(end, self.times[at + 1] if at + 1 < len(self.times) else FOR_EVER)
            if begin < until:
                yield begin, until, self.values[at], at
            begin, at = until, at + 1


class Schedule:
    """A thread's values are ("running", cpu), ("runnable", cpu, waker or None), ("blocked",) and None. A waker is its
    time, and a thread's id or None for an interrupt."""

    def __init__(self, folder, preempted=(0, 256), dead=(16, 32)):
        self.threads, self.calls, self.cpus, self.irqs, self.softirqs = (defaultdict(History) for _ in range(5))
        self.preempted, self.dead = preempted, dead
        self.waits = defaultdict(list)  # The wake-up latencies of each thread: begin, end and waker.
        self.births = set()
        self.results = {}  # Of the call that began at a time.
        self.woken, self.waking, self.handlers = {}, {}, Counter()
        printed = subprocess.run(
            ["babeltrace2", "--clock-seconds", "--no-delta", folder], check=True, capture_output=True, errors="replace"
        )
        events = [found.groups() for found in map(LINE.match, printed.stdout.splitlines()) if found]
        names = {event[2] for event in events}
        self.wake = "sched_wakeup" if "sched_wakeup" in names else "sched_waking"
        self.begin, self.end = (int(event[0] + event[1]) for event in (events[0], events[-1]))
        for _, _, name, cpu, payload in events:
            if name == "sched_switch" and self.cpus[int(cpu)].values == [None]:
                self.cpus[int(cpu)].values[0] = int(dict(FIELD.findall(payload))["prev_tid"])
        for seconds, nanoseconds, name, cpu, payload in events:
            fields = {key: int(value) for key, value in FIELD.findall(payload or "") if value[0] != '"'}
            self.take(int(seconds + nanoseconds), int(cpu), name.removeprefix("irq_"), fields)

    def take(self, time, cpu, name, fields):
        current = self.cpus[cpu].values[-1]
        if name == "sched_switch":
            self.switch(time, cpu, fields["prev_tid"], fields["prev_state"], fields["next_tid"])
        elif name in ("sched_waking", "sched_wakeup", "sched_wakeup_new"):
            interrupts = (self.irqs[cpu].values[-1], self.softirqs[cpu].values[-1])
            is_in_handler = self.handlers[cpu] or interrupts != (None, None)
            waker = (time, None if is_in_handler or not current else current)
            if name == "sched_waking" and self.wake != name:
                self.waking[fields["tid"]] = waker
            else:
                self.wake_up(time, fields["tid"], fields["target_cpu"], self.waking.pop(fields["tid"], waker), name)
        elif name == "sched_migrate_task":
            if (self.threads[fields["tid"]].values[-1] or [None])[0] == "runnable":
                self.threads[fields["tid"]].enter(time, ("runnable", fields["dest_cpu"], None))
        elif name in ("handler_entry", "handler_exit"):
            self.irqs[cpu].enter(time, fields["irq"] if name == "handler_entry" else None)
        elif name in ("softirq_entry", "softirq_exit"):
            self.softirqs[cpu].enter(time, fields["vec"] if name == "softirq_entry" else None)
        elif re.match("x86_irq_vectors_|timer_hrtimer_expire_", name):
            self.handlers[cpu] = max(self.handlers[cpu] + (1 if name.endswith("_entry") else -1), 0)
        elif called := re.match("(?:syscall_entry|sys)_(.*)", name):
            self.calls[current].enter(time, (called[1], time))
        elif re.match("syscall_exit_|exit_syscall", name):
            self.results[self.calls[current].values[-1]] = (fields.get("ret"), time)
            self.calls[current].enter(time, None)

    def switch(self, time, cpu, prev, state, following):
        self.cpus[cpu].enter(time, following)
        left = ("runnable", cpu, None) if state in self.preempted else None if state in self.dead else ("blocked",)
        self.threads[prev].enter(time, left)
        self.threads[following].enter(time, ("running", cpu))
        self.waking.pop(following, None)
        if following in self.woken:
            begin, waker = self.woken.pop(following)
            self.waits[following].append((begin, time, waker))

    def wake_up(self, time, tid, cpu, waker, name):
        state = self.threads[tid].values[-1]
        if state == ("blocked",) and name != "sched_wakeup_new":
            self.woken[tid] = (time, waker)
        if name == "sched_wakeup_new":
            self.births.add((tid, time))
        if state is None or state == ("blocked",):
            self.threads[tid].enter(time, ("runnable", cpu, waker))

    def waker_of(self, tid, time, waker):
        """A call that timed out was ended by the timer's interrupt, whichever thread that seemed to be."""
        call = self.calls[tid].at(time)
        result, end = self.results.get(call, (None, time)) if call else (None, time)
        sleeps_again = any(piece[2] == ("blocked",) for piece in self.threads[tid].pieces(time, end))
        return None if call and (call[0], result) in TIMED_OUT and not sleeps_again else waker[1]

    def worst(self, tid):
        begin, end, waker = max(self.waits[tid], key=lambda wait: wait[1] - wait[0])
        return begin, end, self.waker_of(tid, begin, waker)

    def on_cpu(self, cpu, begin, end, otherwise):
        for begin, end, irq, _ in self.irqs[cpu].pieces(begin, end):
            for first, last, vector, _ in self.softirqs[cpu].pieces(begin, end):
                hard, soft = ("irq", cpu, irq), ("softirq", cpu, vector)
                yield hard if irq is not None else soft if vector is not None else otherwise, last - first

    def split(self, tid, begin, end):
        """Yields each stretch's cause, CPU and thread, interrupt or call, with its length and any sleep's waker."""
        history = self.threads[tid]
        for begin, end, state, at in history.pieces(begin, end):
            after = history.values[at + 1] if at + 1 < len(history.values) else None
            waker = after[2] if after and after[0] == "runnable" else None
            if state is None:
                # Before its birth, it is its parent that is awaited.
                is_unborn = waker and (tid, history.times[at + 1]) in self.births
                yield ("unknown", None, None), end - begin, is_unborn and (waker[1], begin, end)
            elif state[0] == "running":
                yield from ((*it, None) for it in self.on_cpu(state[1], begin, end, ("running", state[1], None)))
            elif state[0] == "runnable":
                for first, last, other, _ in self.cpus[state[1]].pieces(begin, end):
                    cause = ("thread", state[1], other) if other else ("idle", state[1], None)
                    yield from ((*it, None) for it in self.on_cpu(state[1], first, last, cause))
            else:
                who = waker and self.waker_of(tid, history.times[at + 1], waker)
                call = self.calls[tid].at(begin)
                yield ("blocked", None, call and call[0]), end - begin, who and (who, begin, min(end, waker[0]))

    def parts(self, tid, begin, end):
        sums = Counter()
        for cause, length, _ in self.split(tid, begin, end):
            sums[cause] += length
        return sums

    def awaited_runs(self, tid, begin, end, chain=()):
        """For each chain of wakers, how long its last thread ran while the first was awaited."""
        sums = Counter()
        for cause, length, awaited in self.split(tid, begin, end):
            if cause[0] == "running" and chain:
                sums[chain, cause[1]] += length
            elif awaited and awaited[0] not in chain and len(chain) < 16:
                sums += self.awaited_runs(*awaited, (*chain, awaited[0]))
            elif cause[0] == "unknown" and chain and begin < self.threads[tid].times[-1]:
                sums[UNSEEN] += length
        return sums


def parts_of(explanation):
    """In the form of Schedule.parts."""
    sums = Counter()
    for part in explanation["parts"]:
        which = next((part[key] for key in ("tid", "irq", "vec", "call") if key in part), None)
        sums[part["cause"], part["cpu"], which] += part["duration_ns"]
    return sums


def awaited_runs_of(explanation):
    """In the form of Schedule.awaited_runs, and whether that is all of them."""
    path = [step for part in explanation["parts"] for step in part.get("path", [])]
    sums = Counter()
    for step in path:
        if step["cause"] == "running":
            sums[tuple(link["tid"] for link in step["chain"]), step["cpu"]] += step["duration_ns"]
    return sums, all(step["cause"] != "other" for step in path)
