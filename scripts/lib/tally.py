"""Adds up the results that scripts/test left in a folder; the status is 1 unless all passed."""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Iterator, NamedTuple
from xml.etree import ElementTree

CMOCKA_LINE = re.compile(r"^\[ +(OK|SKIPPED|FAILED) +\] (\w+)$", re.MULTILINE)
CMOCKA_VERDICTS = {"OK": "passed", "SKIPPED": "skipped", "FAILED": "failed"}


class Result(NamedTuple):
    verdict: str
    name: str
    reason: str = ""


def read_pytest(report: Path) -> Iterator[Result]:
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname')}::{case.get('name')}"
        skipped = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield Result("failed", name)
        elif skipped is not None:
            yield Result("skipped", name, skipped.get("message", ""))
        else:
            yield Result("passed", name)


def read_meson(report: Path) -> Iterator[Result]:
    for line in report.read_text().splitlines():
        program = json.loads(line)
        output = program.get("stdout", "")
        cases = {name: CMOCKA_VERDICTS[word] for word, name in CMOCKA_LINE.findall(output)}
        for name, verdict in cases.items():
            printed = output.partition(f"] {name}\n")[2].partition("[  SKIPPED ]")[0]
            reason = printed.strip() if verdict == "skipped" else ""
            yield Result(verdict, f"{program['name']}::{name}", reason)
        if program["result"] == "SKIP":
            yield Result("skipped", program["name"], output.strip())
        elif program["result"] != "OK" and "failed" not in cases.values():
            yield Result("failed", program["name"])
        elif not cases:
            yield Result("passed", program["name"])


def read_step(status_file: Path) -> list[Result]:
    results: list[Result] = []
    for suffix, read in ((".xml", read_pytest), (".json", read_meson)):
        if status_file.with_suffix(suffix).exists():
            results += read(status_file.with_suffix(suffix))
    status = status_file.read_text().strip()
    if status != "0" and not any(result.verdict == "failed" for result in results):
        results.append(Result("failed", f"the step itself, with status {status}"))
    return results


def main(folder: Path) -> int:
    counts: Counter[str] = Counter()
    for status_file in sorted(folder.glob("*.status")):
        for verdict, name, reason in read_step(status_file):
            counts[verdict] += 1
            if verdict != "passed":
                print(f"{verdict}: {status_file.stem}: {name}" + (f": {reason}" if reason else ""))
    if counts["skipped"]:
        print(f"{counts['skipped']} skipped, and not counted below")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 0 if counts["passed"] and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
