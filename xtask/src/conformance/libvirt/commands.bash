# Usage: commands.bash VIRSH FOLDER. Writes each command, exit code, output and error to FOLDER/transcript, NUL after each.
virsh=$1
cd "$2" || exit
export LC_ALL=C LIBVIRT_DEFAULT_URI=qemu:///system
exec </dev/null 4>transcript

v() {
    "$virsh" "$@" >stdout 2>stderr
    printf '%s\0' "$*" $? >&4
    scrub stdout
    scrub stderr
}

# Leaves out what differs between two real runs, the command lines of libvirt's helpers, and libxml2's words.
scrub() {
    sed -E 's/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/UUID/g; s/52:54:00(:[0-9a-f]{2}){3}/MAC/g
        s/Child process \(.*\) unexpected/Child process unexpected/
        s/(internal error: ).*monitor: .*(qemu-system-x86_64: )(.*\}: )?/\1\2/
        /^(CPU|Core|Thread|NUMA|Memory size|Capacity|Allocation|Available)/s/: .*[0-9].*/: AMOUNT/
        /^(CPU time|Security|Messages)/d; s/(library: libvirt|QEMU|daemon:) [0-9.]+/\1 VERSION/
        s/ \(as uid:[0-9]+, gid:[0-9]+\)//; /_definition\):/{s/(_definition\)).*/\1/; q}' "$1" >&4
    printf '\0' >&4
}

owner="<metadata><o:owner xmlns:o='urn:example' id='a&amp;b'><o:node pool='x'/></o:owner></metadata>"
images=/var/lib/libvirt/images

pool() { echo "<pool type='dir'><name>$1</name><target><path>$2</path></target></pool>"; }

# NAME NUMBER [SED SCRIPT]
network() {
    sed "${3:-}" <<XML
<network><name>$1</name>$owner<forward mode='nat'><nat ipv6='yes'/></forward><bridge stp='off'/>
  <ip family='ipv4' address='10.9.$2.1' prefix='24'><dhcp><range start='10.9.$2.100' end='10.9.$2.200'/></dhcp></ip>
  <ip family='ipv6' address='fd00:9:$2::1' prefix='64'/></network>
XML
}

# NAME [SED SCRIPT]
domain() {
    sed "${2:-}" <<XML
<domain type='qemu'><name>$1</name>$owner<memory unit='MiB'>128</memory><vcpu>1</vcpu>
  <os firmware='efi'><type arch='x86_64' machine='q35'>hvm</type>
    <firmware><feature enabled='no' name='secure-boot'/></firmware></os>
  <features><acpi/><apic/></features><cpu mode='maximum'/>
  <devices>
    <disk type='file' device='disk'><driver name='qemu' type='qcow2' discard='unmap'/><source file='$images/p/system'/>
      <target dev='vda' bus='virtio'/><boot order='1'/></disk>
    <disk type='volume'><driver type='raw'/><source pool='p' volume='seed'/><target dev='vdb' bus='virtio'/><serial>s</serial></disk>
    <interface type='network'><source network='n'/><model type='virtio'/></interface>
    <serial type='pty'><log file='/var/log/libvirt/qemu/$1-serial.log' append='off'/></serial>
    <channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
  </devices></domain>
XML
}

# A command that takes a file, which gets its standard input.
feed() { v "$@" --file /dev/stdin; }

# libvirt looks at an upload's content in the background.
upload() {
    feed vol-upload --pool p --vol "$1"
    for _ in {1..50}; do "$virsh" pool-refresh p >/dev/null 2>&1 && break || sleep 0.1; done
}

host() {
    v version --daemon; v uri; v nodeinfo; v capabilities
    v domcapabilities --virttype qemu --arch x86_64 --machine q35; v domcapabilities --arch sparc64
    v bogus; v list --bogus; v start; v domstate a b; v start --domain; v list --all --all
    v -c qemu:///bogus list; v --connect bogus:///system list
}

pools() {
    v pool-list --all; v pool-info p; v pool-define missing.xml
    for _ in 1 2; do pool p $images/p/ | feed pool-define; done
    pool q $images/p | feed pool-define
    pool q $images/q | feed net-define
    pool q $images/q | feed pool-create
    v pool-dumpxml p; v pool-info p; v pool-start p; v pool-refresh p; v pool-destroy p; v pool-delete p
    v vol-list p; v vol-create-as p early 0; v vol-delete early --pool p
    v pool-build p; v pool-build p; v pool-start p; v pool-start p; v pool-build p; v pool-autostart p
    v pool-refresh p; v pool-info p; v pool-dumpxml p; v pool-list; v -q pool-list --all --name; v pool-list --inactive --name
}

volumes() {
    qemu-img create -q -f qcow2 base.qcow2 64M || exit
    v vol-create-as --pool p --name base --capacity 0 --format raw; v vol-create-as p base 0; v vol-create-as p a/b 0
    v vol-dumpxml base --pool p
    v vol-create-as p system 1G --format qcow2 --backing-vol base --backing-vol-format qcow2
    head -c 1000 base.qcow2 | upload base; v vol-dumpxml base --pool p
    upload base <base.qcow2; v vol-dumpxml base --pool p
    v vol-upload base missing --pool p; v vol-upload none base.qcow2 --pool p; v vol-upload none base.qcow2
    v vol-create-as p system 1G --format qcow2 --backing-vol base --backing-vol-format qcow2; v vol-dumpxml system --pool p
    v vol-create-as p bad 1G --format qcow2 --backing-vol none; v vol-create-as p bad 1G --backing-vol base
    v vol-create-as p guessed 1G --format qcow2 --backing-vol base; v vol-dumpxml guessed --pool p
    for _ in 1 2; do v vol-delete guessed --pool p; done
    v vol-resize system 2147483648 --pool p; v vol-resize system 1536M --pool p

    for _ in 1 2; do echo "<volume><name>seed</name><capacity unit='KiB'>64</capacity></volume>" | feed vol-create p; done
    echo "<volume><name>bad</name></volume>" | feed vol-create p
    echo "a longer text" | upload seed; printf 'the' | upload seed; v vol-dumpxml seed --pool p
    v -q vol-download seed /dev/stdout --pool p --offset 1 --length 12; v vol-download seed missing/file --pool p
    v vol-create-as p 'a & b' 0; v vol-create-as p -- '--&lt;a &amp; "b">' 0; v vol-list p; v -q vol-list p; v vol-path seed --pool p
    v vol-dumpxml --pool p --vol '--<a & "b">'; v vol-delete "$images/p/--<a & \"b\">"
}

networks() {
    local entry="<host mac='52:7a:00:00:00:01' name='a' ip='10.9.0.5'/>"
    for _ in 1 2; do network n 0 | feed net-define; done
    v net-dumpxml n; v net-info n; v net-info none; v net-destroy n
    v net-update n add-last ip-dhcp-host "$entry" --live --config
    v net-start n; v net-start n; v net-autostart n
    for _ in 1 2; do v net-update n add-last ip-dhcp-host "$entry" --live --config; done
    v net-update n add ip-dhcp-host "<host mac='52:7a:00:00:00:02' ip='10.9.0.5'/>"
    v net-update n add ip-dhcp-host "<host mac='52:7a:00:00:00:02' ip='10.9.0.6'/>"
    v net-update n add ip-dhcp-host "<host mac='52:7a:00:00:00:03' ip='10.9.0.7'/>" --config
    v net-update n add ip-dhcp-host "<host mac='52:7a:00:00:00:04' ip='fd00::4'/>"
    v net-update n modify ip-dhcp-host "<host mac='52:7a:00:00:00:05' ip='10.9.0.9'/>"
    v net-update n delete ip-dhcp-host "<host mac='52:7a:00:00:00:02'/>" --live --config
    v net-dumpxml n; v net-dumpxml n --inactive; v net-dhcp-leases n
    for _ in 1 2; do v -q net-update n delete ip-dhcp-host "$entry" --live --config; done

    network bad 1 "s/stp='off'/name='virbr0'/" | feed net-define
    network bad 1 "s/10.9.1.200/10.9.2.200/" | feed net-define
    network bad 1 "s/family='ipv6'//" | feed net-define
    network same 0 | feed net-define; v net-start same
    network wide 0 "s/'24'/'16'/; s/fd00:9/fd00:8/" | feed net-define; v net-start wide
    network long 1 "s/stp='off'/name='sixteen-letters-'/" | feed net-define; v net-start long
    network empty 2 "s/<range[^>]*>//" | feed net-define; v net-start empty; v net-dumpxml empty
    v net-update empty add-last ip-dhcp-host "${entry/.0./.2.}" --live --config; v net-dumpxml empty
    v net-list --all; v net-list --name
}

# NAME SED-SCRIPT: a domain that cannot be defined, or cannot start.
broken() { domain "$@" | feed -q define; v -q start "$1"; v -q undefine "$1" --nvram; }

domains() {
    for _ in 1 2; do domain a | feed define; done
    v dumpxml a; v dominfo a; v domstate a; v domstate none; v autostart a; v list --all
    v destroy a; v shutdown a; v suspend a; v resume a
    v start a; v resume a; v shutdown a; v suspend a; v domstate a; v start a; v resume a; v suspend a
    v list; v list --all --name; v dominfo a; v dumpxml a; v dumpxml a --inactive; v net-dumpxml n
    v vol-resize system 3G --pool p; broken second ''; v undefine a
    domain a "s|</name>|&<uuid>$("$virsh" -q list --uuid)</uuid>|; s/>128</>192</" | feed define
    v dominfo a; v destroy a; v dominfo a

    pool logs /var/log/libvirt/qemu | feed pool-create; pool logs /var/log/libvirt/qemu | feed pool-create
    v pool-info logs; v vol-path a-serial.log --pool logs; v pool-destroy logs; v pool-info logs

    broken no-volume "s/'seed'/'none'/"; broken no-pool "s/pool='p'/pool='none'/"; broken no-file 's|p/system|p/none|'
    broken no-network "s/network='n'/network='none'/"; broken stopped-network "s/network='n'/network='same'/"
    broken no-bridge "s/'network'><source network='n'/'bridge'><source bridge='br9'/"
    broken passthrough 's/maximum/host-passthrough/'; broken no-acpi 's|<acpi/>||'; broken no-memory 's|<memory.*memory>||'
    broken wrong-format "s/type='raw'/type='qcow2'/"; broken no-log-folder 's|/var/log/libvirt/qemu|/missing|'
    domain plain "s|<cpu[^>]*>||; s|<firmware>.*</firmware>||; s|<boot[^>]*>||" | feed define
    v dumpxml plain; v undefine plain
    v vol-delete base --pool p; v start a
    v undefine a; v undefine a --nvram --managed-save --snapshots-metadata --checkpoints-metadata; v undefine a --nvram
}

teardown() {
    v net-undefine n; v net-undefine n; v net-info n; v net-destroy n; v net-info n
    v pool-delete p; v pool-undefine p; v pool-destroy p; v pool-delete p; v pool-start p --build
    v vol-delete system --pool p; v vol-delete seed --pool p
    v pool-destroy p; v pool-delete p; v pool-undefine p; v pool-undefine p
}

host; pools; volumes; networks; domains; teardown
