"""Seatbelt confines the checkout back end on macOS."""

from collections.abc import Iterable
from pathlib import Path

from lanes.workspace.confinement.policy import Access, AccessPolicy

SANDBOX_EXEC = "/usr/bin/sandbox-exec"

# The profile leaves out `kern.procargs2`, which reveals the environment of other processes.
_BASICS = """\
(version 1)
(deny default)
(allow process-exec process-fork pseudo-tty ipc-posix-sem ipc-posix-shm file-read-metadata)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax" "kern.hostname" "kern.maxfilesperproc" "kern.maxproc" "kern.ngroups"
    "kern.usrstack64" "kern.version" "sysctl.proc_translated" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/" "/dev/random" "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx") (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(allow system-socket (socket-domain AF_UNIX))"""
_DNS_AND_CERTIFICATES = """\
(allow system-socket)
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd"
  "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.networkd"))"""
_RULES: dict[Access, str] = {
    "none": "(deny file-read-data file-read-xattr file-write* (subpath {0}))",
    "read": "(allow file-read-data file-read-xattr file-map-executable (subpath {0}))",
    "write": "(allow file-read-data file-read-xattr file-map-executable file-write* (subpath {0}))",
    "connect": "(allow network-outbound (remote unix-socket (subpath {0})))",
}
_LISTEN = "(allow network-bind network-inbound (local unix-socket (subpath {0})))"
_LANE_RULES = "\n".join((_RULES["write"], _RULES["connect"], _LISTEN))


def seatbelt_argv(policy: AccessPolicy, lane_paths: Iterable[Path]) -> list[str]:
    """Build the command prefix. The last matching rule wins. Paths go in as parameters to prevent injection."""
    rules = [
        *((path, _RULES[access]) for path, access in policy.paths.items()),
        *((path, _LANE_RULES) for path in lane_paths),
    ]
    profile = [_BASICS, *(rule.format(f'(param "P{index}")') for index, (_, rule) in enumerate(rules))]
    if policy.network or not all(host.is_local for host in policy.hosts):
        profile.append(_DNS_AND_CERTIFICATES)
    if policy.network:
        profile.append('(allow network-outbound (remote ip "*:*"))')
        profile.append('(allow network-bind network-inbound (local ip "*:*"))')
    for host in policy.hosts:
        # Seatbelt accepts only these two host names.
        name = "localhost" if host.is_local else "*"
        profile.append(f'(allow network-outbound (remote tcp "{name}:{host.port}"))')
        if host.is_local:
            profile.append(f'(allow network-bind network-inbound (local tcp "localhost:{host.port}"))')
    parameters = (f"-DP{index}={path}" for index, (path, _) in enumerate(rules))
    return [SANDBOX_EXEC, "-p", "\n".join(profile), *parameters, "--"]
