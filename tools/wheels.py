"""Builds the wheels of every platform on this Linux machine, and checks them.

    python tools/wheels.py [PLATFORM ...]

The compiler is the Clang in PyPI's ziglang, which has each platform's headers. Python 3.11 gets a
wheel of its own. Later ones share one, since nanobind serves the stable ABI from 3.12 on.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from environments import BUILD, PROJECT, ROOT, conda_python, run

DIST = ROOT / "dist"
VERSIONS = "3.11", "3.12"
LATEST = "3.14"  # for which every dependency has a wheel


class Platform(NamedTuple):
    tag: str
    triple: str  # of the compiler
    system: str  # CMake's name
    abi: str  # as it ends the name of an extension module


PLATFORMS = {
    "linux-64": Platform(
        "manylinux_2_28_x86_64", "x86_64-linux-gnu.2.28", "Linux", "x86_64-linux-gnu"
    ),
    "linux-aarch64": Platform(
        "manylinux_2_28_aarch64", "aarch64-linux-gnu.2.28", "Linux", "aarch64-linux-gnu"
    ),
    "win-64": Platform("win_amd64", "x86_64-windows-gnu", "Windows", "win_amd64"),
    "osx-arm64": Platform("macosx_12_0_arm64", "aarch64-macos.12.0", "Darwin", "darwin"),
    "osx-64": Platform("macosx_12_0_x86_64", "x86_64-macos.12.0", "Darwin", "darwin"),
}


# CMake wants each tool as one program. zig's linker for macOS knows neither bundles nor lists of
# undefined symbols, and Python loads a plain library as well.
TOOL = """#!/bin/sh
for word; do
  shift
  case $word in
    -bundle) word=-shared ;;
    -Wl,@*.sym) word=-Wl,-undefined,dynamic_lookup ;;
  esac
  set -- "$@" "$word"
done
exec "{python}" -m ziglang {arguments} "$@"
"""


def zig_tool(folder, name, *arguments):
    script = folder / name
    script.write_text(TOOL.format(python=sys.executable, arguments=" ".join(arguments)))
    script.chmod(0o755)
    return script


def build(name, version):
    """Return the wheel's path."""
    platform, digits = PLATFORMS[name], version.replace(".", "")
    python, stable = conda_python(version, name, bare=True), version != VERSIONS[0]
    (folder := BUILD / "wheels" / name).mkdir(parents=True, exist_ok=True)
    windows = platform.system == "Windows"
    soabi = f"{'cp' if windows else 'cpython-'}{digits}-{platform.abi}"
    if windows:
        suffix, headers = ".pyd" if stable else f".{soabi}.pyd", python / "include"
    else:
        suffix, headers = f".{'abi3' if stable else soabi}.so", python / f"include/python{version}"
    defined = {
        "CMAKE_SYSTEM_NAME": platform.system,
        "CMAKE_CXX_COMPILER": zig_tool(folder, "c++", "c++", "-target", platform.triple),
        "CMAKE_AR": zig_tool(folder, "ar", "ar"),
        "CMAKE_RANLIB": zig_tool(folder, "ranlib", "ranlib"),
        "CMAKE_RC_COMPILER": zig_tool(folder, "rc", "rc"),
        "CMAKE_MODULE_PATH": ROOT / "tools/cross",
        "CMAKE_LINK_DEPENDS_USE_LINKER": "OFF",
        "TARGET_PYTHON_VERSION": version,
        "TARGET_PYTHON_HEADERS": headers,
        "TARGET_PYTHON_LIBRARY": python / f"libs/python{'3' if stable else digits}.lib",
        "TARGET_PYTHON_SOABI": soabi,
        "TARGET_PYTHON_SUFFIX": suffix,
    }
    tag = f"cp{digits}-{'abi3' if stable else 'cp' + digits}-{platform.tag}"
    settings = [f"-Ccmake.define.{key}={value}" for key, value in defined.items()]
    settings += [f"-Cwheel.tags={tag}", f"-Cbuild-dir={folder / version}", "-Cinstall.strip=false"]
    pip = sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation"
    run(*pip, "-w", DIST, *settings, ROOT)
    return DIST / f"softhull-{PROJECT['version']}-{tag}.whl"


def check(wheel):
    if "manylinux" in wheel.name:
        show = sys.executable, "-m", "auditwheel", "show", wheel
        shown = subprocess.check_output(show, text=True)
        needed = re.search(r'tag:\s+"manylinux_2_(\d+)', shown)
        if not needed or int(needed[1]) > int(re.search(r"manylinux_2_(\d+)", wheel.name)[1]):
            sys.exit(f"The wheel needs more than its tag allows.\n{shown}")
    if "abi3" in wheel.name:
        run(sys.executable, "-m", "abi3audit", "--strict", wheel)


def try_without_a_compiler(wheel, version):
    """Install it with nothing on the PATH and no source allowed, and run the demo."""
    with tempfile.TemporaryDirectory() as folder:
        run(conda_python(version) / "bin/python", "-m", "venv", folder)
        python, bare = Path(folder, "bin/python"), os.environ | {"PATH": f"{folder}/bin"}
        run(python, "-m", "pip", "install", "-q", "--only-binary=:all:", wheel, env=bare)
        run(python, ROOT / "examples/demo.py", Path(folder, "demo"), env=bare)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("platforms", nargs="*", help=f"of {', '.join(PLATFORMS)}; default: all")
    native = f"linux-{os.uname().machine.replace('x86_64', '64')}"
    for name in parser.parse_args().platforms or PLATFORMS:
        if name not in PLATFORMS:
            parser.error(f"there is no platform {name!r}")
        for version in VERSIONS:
            check(wheel := build(name, version))
            if name == native:
                try_without_a_compiler(wheel, version if version == VERSIONS[0] else LATEST)
            print("Built and checked", wheel.relative_to(ROOT), flush=True)
