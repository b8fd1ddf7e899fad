"""What this machine's processor is."""

import platform
import re
import sys
from pathlib import Path

from kernel_tuner_core.backends.c.toolchain import run


def processor_name() -> str:
    if sys.platform == "darwin":
        return run(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]).stdout.strip()
    return _cpuinfo("model name") or f"{platform.machine()} {_cpuinfo('CPU part')}".strip()


def instruction_sets() -> str:
    """What `-march=native` may use. A virtual machine can hide some from a processor of the same name."""
    return _cpuinfo("flags|Features") if sys.platform == "linux" else ""


def _cpuinfo(key: str) -> str:
    with Path("/proc/cpuinfo").open() as lines:
        matches = (re.match(rf"(?:{key})\s*:(.*)", line) for line in lines)
        return next((match[1].strip() for match in matches if match), "")
