"""How many cores the host lets this process use."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# In /proc/self/mountinfo: the group at the mount's root, the mount's folder, and its kind.
CPU_MOUNT = re.compile(
    r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2|cgroup(?= \S+ \S*\bcpu\b)) ", re.MULTILINE
)
# By kind: the process's line in /proc/self/cgroup, and the files that hold its quota and period.
VERSIONS = {
    "cgroup": (r"^\d+:[^:]*\bcpu\b[^:]*:(.*)", ("cpu.cfs_quota_us", "cpu.cfs_period_us")),
    "cgroup2": (r"^0::(.*)", ("cpu.max",)),
}


def visible_cores() -> int:
    """The cores that the process may be scheduled on. BLAS starts a thread for each."""
    return os.process_cpu_count() or 1


def allowed_cores(process: Path = Path("/proc/self")) -> int:
    """`visible_cores`, or fewer under a CPU quota such as `docker run --cpus` sets.

    Parameters
    ----------
    process : Path
        The folder in which Linux describes the process.

    Returns
    -------
    int
        A fraction of a core counts as a whole one.
    """
    cores = visible_cores()
    with suppress(OSError):  # Only Linux has control groups.
        for quota in _quotas(process):
            cores = min(cores, math.ceil(quota))
    return cores


def _quotas(process: Path) -> Iterator[float]:
    """The quota, in cores, of the process's control group and of each group that contains it."""
    mounts, groups = (os.fsdecode((process / n).read_bytes()) for n in ("mountinfo", "cgroup"))
    for root, mount, kind in CPU_MOUNT.findall(mounts):
        line, files = VERSIONS[kind]
        for group in map(PurePosixPath, re.findall(line, groups, re.MULTILINE)):
            inside = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            for folder in (inside, *inside.parents):
                try:
                    text = " ".join(Path(mount, folder, name).read_text() for name in files)
                except OSError:  # This group does not control the CPU.
                    continue
                quota, period = text.split()
                if quota.isdecimal():  # No limit is "max" or -1.
                    yield int(quota) / int(period)
