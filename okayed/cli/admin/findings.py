"""What a check found, as `setup` and `doctor` print it."""

from collections.abc import Iterable
from typing import Literal

from okayed.cli.output import print_lines
from shared.text.redact import Redactor
from shared.wire import Wire


class Finding(Wire):
    check: str
    result: Literal["ok", "warn", "fail", "skip"]
    detail: str  # For a warning or a failure, the cause and then the fix.


def ok(check: str, detail: str) -> Finding:
    return Finding(check=check, result="ok", detail=detail)


def warn(check: str, detail: str) -> Finding:
    return Finding(check=check, result="warn", detail=detail)


def fail(check: str, detail: object) -> Finding:
    return Finding(check=check, result="fail", detail=str(detail))


def skip(check: str, detail: str) -> Finding:
    return Finding(check=check, result="skip", detail=detail)


def passed(findings: Iterable[Finding]) -> bool:
    return all(finding.result != "fail" for finding in findings)


def print_findings(findings: Iterable[Finding], redactor: Redactor) -> None:
    for finding in findings:
        result = finding.result.upper() if finding.result == "fail" else finding.result
        detail = redactor(finding.detail).replace("\n", "\n" + " " * 6)
        print_lines([f"{result:<6}{finding.check}: {detail}"])
