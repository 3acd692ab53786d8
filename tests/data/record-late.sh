#!/bin/sh
# Records recordings/late: tests/workloads/late.c, in a PID namespace of its own, traced in the kernel and in user space.
# It ran as root on Linux 6.1 with lttng-modules 2.13.9, in QEMU with two CPUs.
set -e
lttng -q create late --output=/out/late
lttng -q enable-channel -k --subbuf-size=256k --num-subbuf=4 channel0
lttng -q enable-event -k -c channel0 \
    sched_switch,sched_waking,sched_wakeup,sched_wakeup_new,sched_migrate_task,sched_process_fork,sched_process_exit
lttng -q enable-event -k -c channel0 irq_handler_entry,irq_handler_exit,irq_softirq_entry,irq_softirq_exit
lttng -q enable-event -k -c channel0 x86_irq_vectors_local_timer_entry,x86_irq_vectors_local_timer_exit
lttng -q enable-event -k -c channel0 --syscall read,write,futex,clock_nanosleep,epoll_wait,sendto,wait4
lttng -q enable-event -u pool:job_start,pool:job_end,pool:job_retry
lttng -q add-context -u -t vtid
lttng -q start
unshare -pf late
lttng -q destroy
