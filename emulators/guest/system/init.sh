#!/bin/busybox sh
# The disk's /init. It stays as process 1 to reap orphans, and to keep the reason for a failure on the console.
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /run /tmp /var
mount -t tmpfs run /run

# An emulated processor forgets its address translations at each change of process, so let each run for longer.
mount -t debugfs debug /sys/kernel/debug
echo NO_WAKEUP_PREEMPTION >/sys/kernel/debug/sched/features
echo 60000000 >/sys/kernel/debug/sched/latency_ns
echo 15000000 >/sys/kernel/debug/sched/min_granularity_ns

talos-cloud-guest
echo "talos-cloud-guest ended with status $?"
exec sleep inf
