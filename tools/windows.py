"""Runs the tests on the Windows wheel, under Wine on x86-64 Linux.

python tools/windows.py [arguments for pytest]
"""

import os
import subprocess
import sys

import wheels
from environments import BUILD, ROOT, UV, conda_python, requirements, run

VERSION = "3.11"  # Later ones crash Wine 8, in the module `platform`.
LEFT_OUT = "onnxruntime", "playwright"  # The first crashes under Wine, which has no browser.
WINE = os.environ | {
    "WINEPREFIX": str(BUILD / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=",  # NumPy crashes in Wine's own C library.
}


# Extensions in Rust want this function of Windows 10's, which Wine 8 lacks.
RANDOM_BYTES = """
unsigned char SystemFunction036(void *, unsigned long);
__declspec(dllexport) int ProcessPrng(void *to, unsigned long size) {
    return SystemFunction036(to, size);
}
"""

# Dask waits for five equal readings of the clock, which ticks 64 times a second on Windows.
COARSE_CLOCK = """
import time
time.time = staticmethod(lambda fine=time.time: fine() * 64 // 1 / 64)
"""


def wine(*words):
    """Through a pipe, since Python under Wine cannot start with its output in a file."""
    piped = 'set -o pipefail; wine "$@" 2>&1 | cat'
    run("bash", "-c", piped, "wine", *words, env=WINE, stdin=subprocess.DEVNULL, cwd=ROOT)


def environment():
    """Return its Python, which has the wheel installed."""
    folder, wheel = conda_python(VERSION, "win-64"), wheels.build("win-64", VERSION)
    wine("winecfg", "-v", "win10")
    (source := BUILD / "wine/random.c").write_text(RANDOM_BYTES)
    cc = sys.executable, "-m", "ziglang", "cc", "-target", wheels.PLATFORMS["win-64"].triple
    run(*cc, "-shared", source, "-ladvapi32", "-o", folder / "bcryptprimitives.dll")
    needed = [line for line in requirements("test") if not line.startswith(LEFT_OUT)]
    target = "--python-platform", "windows", "--python-version", VERSION, "--only-binary", ":all:"
    place = "--python", sys.executable, "--target", folder / "Lib/site-packages"
    run(*UV, "pip", "install", "-q", *place, *target, "pip", *needed)
    (folder / "Lib/site-packages/sitecustomize.py").write_text(COARSE_CLOCK)
    # Windows's own pip makes the four commands' programs.
    again = "-q", "--no-deps", "--no-index", "--force-reinstall", "--no-warn-script-location"
    wine(python := folder / "python.exe", "-m", "pip", "install", *again, wheel.relative_to(ROOT))
    return python


if __name__ == "__main__":
    wine(environment(), "-m", "pytest", "-q", "-n", "2", *sys.argv[1:])
