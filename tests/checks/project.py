"""The project's own files, and the build under test."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("REDIL_BUILD", ROOT / "build")).resolve()
FOLDERS = (".ci", "bench", "examples", "include", "packaging", "scripts", "src", "tests")

# Found without git, so that an unpacked archive is checked too.
FILES = sorted(
    str(path.relative_to(ROOT)) for folder in FOLDERS for path in (ROOT / folder).rglob("*")
    if path.is_file() and not {"corpus", "__pycache__"} & set(path.relative_to(ROOT).parts))


def files(*suffixes):
    return [name for name in FILES if name.endswith(suffixes)]


def scripts(*interpreters):
    """The files whose #! line ends with one of these."""
    def first_line(name):
        return (ROOT / name).read_bytes().partition(b"\n")[0].decode(errors="replace")
    return [name for name in FILES
            if first_line(name).startswith("#!") and first_line(name).endswith(interpreters)]


def call(*argv, cwd=ROOT, **more):
    """Runs a program; its `stdout` holds both streams."""
    return subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True, errors="replace", **more)


def succeed(*argv, **more):
    done = call(*argv, **more)
    assert done.returncode == 0, done.stdout[-6000:]
    return done.stdout
