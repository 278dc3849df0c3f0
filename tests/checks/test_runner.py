"""The parts of scripts/test that every other result rests on."""

import json
import os
import sys

import pytest

from project import ROOT, call, succeed

ISOLATED = ROOT / "scripts/lib/isolated"


def junit(*bodies):
    cases = "".join(f'<testcase classname="c" name="t">{body}</testcase>' for body in bodies)
    return {"step.xml": f"<testsuite>{cases}</testsuite>"}


def meson(result, output):
    return {"step.json": json.dumps({"name": "program", "result": result, "stdout": output})}


@pytest.mark.parametrize("reports, step_status, last_line, status", [
    (junit("", ""), 0, "2 passed, 0 failed", 0),
    (junit("", "<failure/>", "<error/>"), 1, "1 passed, 2 failed", 1),
    (junit("", '<skipped message="why"/>'), 0, "1 passed, 0 failed", 0),
    (junit('<skipped message="why"/>'), 0, "0 passed, 0 failed", 1),
    (junit(""), 2, "1 passed, 1 failed", 1),
    ({}, 1, "0 passed, 1 failed", 1),
    (meson("OK", "[       OK ] a\n[  SKIPPED ] b\n"), 0, "1 passed, 0 failed", 0),
    (meson("FAIL", "[       OK ] a\n[  FAILED  ] b\n"), 1, "1 passed, 1 failed", 1),
    (meson("FAIL", "[       OK ] a\n"), 1, "1 passed, 1 failed", 1),
])
def test_the_tally(tmp_path, reports, step_status, last_line, status):
    for name, text in {**reports, "step.status": str(step_status)}.items():
        (tmp_path / name).write_text(text)
    done = call(sys.executable, "scripts/lib/tally.py", tmp_path)
    assert (done.stdout.splitlines()[-1], done.returncode) == (last_line, status)
    assert ("why" in done.stdout) == ("why" in str(reports))


@pytest.mark.parametrize("kind", ["pid", "mnt", "net"])
def test_isolation_makes_a_namespace(kind):
    link = f"/proc/self/ns/{kind}"
    assert succeed(ISOLATED, "readlink", link).strip() != os.readlink(link)


def test_isolation_brings_loopback_up():
    assert "UP" in succeed(ISOLATED, "ip", "-brief", "link", "show", "lo")


def test_isolation_reaps_orphans_and_passes_the_status_on():
    orphan = "pid=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$pid ]; do sleep 0.05; done"
    assert call(ISOLATED, "sh", "-c", f"{orphan}; exit 7", timeout=60).returncode == 7
