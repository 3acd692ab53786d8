#!/bin/sh
# Records the two traces of twin.tar.zst: one run, traced at once into large buffers and into small ones.
# It ran as root on Linux 6.1 with lttng-modules 2.13.9, in QEMU with two CPUs.
set -e
for session in full lossy; do lttng -q create $session --output=/out/$session; done
lttng -q enable-channel -k -s full --subbuf-size=1M --num-subbuf=8 channel0
lttng -q enable-channel -k -s lossy --subbuf-size=4k --num-subbuf=2 --read-timer=60000 channel0
for session in full lossy; do
    lttng -q enable-event -k -s $session -c channel0 \
        sched_switch,sched_waking,sched_wakeup,sched_wakeup_new,sched_process_fork,sched_process_exit,sched_process_free
    lttng -q start $session
done
cyclictest -q -t 3 -p 80 -i 5000 -d 2000 -D 3 &
for _ in 1 2 3 4; do
    head -c 4000000 /dev/zero | gzip | sha1sum
    sleep 0.2
done
wait
# A loss is counted only in a later packet, so the buffers must drain before the end.
sleep 1
lttng -q stop lossy
lttng -q destroy --all
