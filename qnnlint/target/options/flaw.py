"""Something amiss in how a session is set up."""

from typing import Literal, NamedTuple

from qnnlint.evidence import Evidence

Topic = Literal[
    "unknown-option",
    "ignored-option",
    "fatal-option",
    "disabled-backend",
    "mismatched-option",
    "diagnostic-option",
    "capture-option",
    "broken-context",
    "mismatched-context",
    "recompiled-context",
    "broken-external-data",
    "oversized-model",
]

Outcome = Literal[
    "fails",  # session creation raises
    "crashes",  # session creation kills the process
    "run-fails",  # the first run raises or kills the process
    "harmful",  # runs, and returns garbage or aborts afterwards
    "all-cpu",  # the backend does not start
    "defeated",  # what was asked for does not happen
    "advice",
]


class Flaw(NamedTuple):
    topic: Topic  # the rule that reports it
    outcome: Outcome
    key: str  # the option, or a stable word for the fault
    message: str
    remedy: str
    evidence: Evidence = "measured"
    cause: str = ""  # one that the rule declares
