"""Adds up JUnit reports, and names the tests that failed.

A test that was skipped for anything but a GPU counts as failed.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element, report: Path) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        print(f"{case.get('name')} failed")
        return "failed"
    skip = case.find("skipped")
    if skip is None:
        return "passed"
    if report.stem == "gpu" or "GPU" in skip.get("message", ""):
        return "skipped"
    print(f"{case.get('name')} was skipped, but only a test that needs a GPU may be")
    return "failed"


def main(reports: list[Path]) -> int:
    counts = Counter(
        outcome(case, report)
        for report in reports
        for case in ElementTree.parse(report).iter("testcase")
    )
    print(
        f"total: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"
    )
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]]))
