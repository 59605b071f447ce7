"""How a claim about the runtime is known, and how grave it is."""

from typing import Literal

Evidence = Literal["measured", "source", "documented", "reported"]

EVIDENCE_MEANING: dict[Evidence, str] = {
    "measured": "observed with the real HTP compiler or simulator",
    "source": "read in the execution provider's source",
    "documented": "stated in upstream documentation",
    "reported": "reported by users, not reproduced",
}


Severity = Literal["error", "warning", "note"]


SEVERITY_ORDER: dict[str, int] = {"error": 0, "warning": 1, "note": 2}
