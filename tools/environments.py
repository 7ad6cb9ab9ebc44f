"""Other Pythons, from conda-forge, and what pyproject.toml requires of them."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
UV = sys.executable, "-m", "uv"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def run(*words, **options):
    """A failure ends the program, with the command's own output as the explanation."""
    if not shutil.which(words[0]):
        sys.exit(f"This needs the program {words[0]}.")
    if status := subprocess.run(list(map(str, words)), **options).returncode:
        sys.exit(status)


def conda_python(version, platform=None, bare=False):
    """The folder of such a Python. A `bare` one has its headers, but cannot run."""
    folder = BUILD / "pythons" / f"{platform or 'native'}-{version or 'newest'}{'-bare' * bare}"
    if not (done := folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        options = [*["--platform", platform] * bool(platform), *["--no-deps"] * bare]
        wanted = f"python={version}" if version else "python[build='^.*_cp[0-9]+$']"  # with the GIL
        create = "micromamba", "create", "-y", "-q", "--override-channels", "-c", "conda-forge"
        run(*create, "-p", folder, *options, wanted)
        done.touch()
    return folder


def requirements(*extras):
    optional = PROJECT["optional-dependencies"]
    return [*PROJECT["dependencies"], *(line for extra in extras for line in optional[extra])]
