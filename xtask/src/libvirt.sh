# Process 1 of new network, mount and process namespaces: starts libvirtd, then runs the arguments.
set -eu
PATH="$PATH:/usr/sbin:/sbin"

# An empty /run hides the machine's own libvirtd, and the D-Bus services through which ours could change its firewall.
for folder in /run /etc/libvirt /var/lib/libvirt /var/log/libvirt /var/cache/libvirt; do
    mount -n -t tmpfs -o mode=755 libvirt "$folder"
done
mount -n -t sysfs sysfs /sys
mkdir /var/lib/libvirt/images /var/log/libvirt/qemu
ip link set lo up

cat >/etc/libvirt/qemu.conf <<CONF
user = "root"
group = "root"
security_driver = "none"
cgroup_controllers = []
CONF

export LIBVIRT_DEFAULT_URI=qemu:///system
virtlogd --daemon
LIBVIRT_LOG_OUTPUTS=3:file:/var/log/libvirt/libvirtd.log libvirtd --daemon
if ! virsh version >/dev/null; then
    cat /var/log/libvirt/libvirtd.log >&2
    exit 1
fi

# The shell stays, to reap each QEMU that ends: libvirt takes a zombie for a running guest.
"$@"
exit
