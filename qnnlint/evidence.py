"""How a claim about the runtime is known."""

from typing import Literal

Evidence = Literal["measured", "source", "documented", "reported"]

EVIDENCE_MEANING: dict[Evidence, str] = {
    "measured": "observed with the real HTP compiler or simulator",
    "source": "read in the execution provider's source",
    "documented": "stated in upstream documentation",
    "reported": "reported by users, not reproduced",
}
