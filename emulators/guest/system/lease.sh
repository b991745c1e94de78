#!/bin/sh
# udhcpc runs this with the event as its argument and the lease in its environment.
set -eu
[ "$1" = bound ] || exit 0
ip address replace "$ip/$mask" dev "$interface"
[ -z "${router:-}" ] || ip route replace default via "${router%% *}" dev "$interface"
echo "${hostname:-}" >/run/dhcp-hostname
