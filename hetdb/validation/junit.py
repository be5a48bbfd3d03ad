"""Writes the latest validation as JUnit XML, which CI servers and schedulers display."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

from hetdb.store.statements import Connection, fetch_records

_TAGS_BY_COUNT_ATTRIBUTE = {
    "tests": "testcase",
    "failures": "failure",
    "errors": "error",
    "skipped": "skipped",
}
_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_junit_report(con: Connection, path: Path, load_errors: Sequence[str] = ()) -> None:
    """Write a test suite for each readout to `path`, with a test case for each plate.

    A case fails exactly when its plate sets the exit status. Each of `load_errors` is an error.
    """
    root = ElementTree.Element("testsuites", name="hetdb")
    rows = fetch_records(con, "from plate_status order by readout, plate")
    for readout, plates in groupby(rows, lambda row: row["readout"]):
        suite = ElementTree.SubElement(root, "testsuite", name=readout)
        for row in plates:
            case = ElementTree.SubElement(suite, "testcase", classname=readout, name=row["plate"])
            if row["needs_review"]:
                failure = ElementTree.SubElement(case, "failure", message=row["reasons"])
                failure.text = f"failing since {row['since']:%Y-%m-%d %H:%M} UTC: {row['reasons']}"
            elif row["review"] and (row["review"], row["status"]) != ("accepted", "passed"):
                skip_message = f"{row['review']} by {row['reviewer']}: {row['review_reason']}"
                ElementTree.SubElement(case, "skipped", message=skip_message)
            elif row["status"] == "unchecked":
                ElementTree.SubElement(case, "skipped", message=row["reasons"] or "unchecked")
            if row["warnings"]:
                ElementTree.SubElement(case, "system-out").text = row["warnings"]
    if load_errors:
        suite = ElementTree.SubElement(root, "testsuite", name="loading")
        for cause in load_errors:
            case = ElementTree.SubElement(suite, "testcase", classname="loading", name=cause)
            ElementTree.SubElement(case, "error", message=cause)
    for element in (root, *root):
        for attribute, tag in _TAGS_BY_COUNT_ATTRIBUTE.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    del root.attrib["skipped"]  # Jenkins' schema allows it only on <testsuite>.
    ElementTree.indent(root)
    document = _INVALID_XML_PATTERN.sub(" ", ElementTree.tostring(root, "unicode"))
    path.write_text(f'<?xml version="1.0" encoding="UTF-8"?>\n{document}\n', encoding="utf-8")
