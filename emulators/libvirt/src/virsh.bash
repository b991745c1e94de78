#!/usr/bin/env bash
# The sandbox's stand-in for virsh. It hands its arguments to the emulator, then carries out the emulator's steps.
if ! { exec 3<>/dev/tcp/127.0.0.1/@PORT@; } 2>/dev/null; then
    printf 'error: %s\n' 'failed to connect to the hypervisor' 'the sandbox has ended' >&2
    exit 1
fi
printf '%s\0' @TOKEN@ "${VIRSH_DEFAULT_CONNECT_URI:-${LIBVIRT_DEFAULT_URI:-}}" $# "$@" >&3

while IFS= read -r -d '' -u 3 step && IFS= read -r -d '' -u 3 text; do
    case $step in
    send:*)
        command -p cat -- "$text" 2>/dev/null >"/dev/tcp/127.0.0.1/${step#*:}"
        printf '%s\0' $? >&3
        ;;
    receive:*)
        command -p cat 2>/dev/null <"/dev/tcp/127.0.0.1/${step#*:}" >"$text"
        printf '%s\0' $? >&3
        ;;
    stdout) printf %s "$text" ;;
    stderr) printf %s "$text" >&2 ;;
    exit) exit "$text" ;;
    esac
done
echo 'error: End of file while reading data: Input/output error' >&2
exit 1
