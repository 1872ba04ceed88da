"""The machine on which figures were measured."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path


def machine_facts() -> dict[str, str]:
    # On Linux, `platform.processor()` gives no model name.
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    processor = model[1] if model else platform.processor() or platform.machine()
    packages = ", ".join(f"{name} {version(name)}" for name in ("irl-opt", "numpy", "scipy"))
    return {
        "processor": f"{processor}, {os.cpu_count()} cores",
        "system": f"{platform.system()} {platform.machine()}",
        "software": f"Python {platform.python_version()}, {packages}",
    }
