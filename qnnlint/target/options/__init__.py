"""What the runtime makes of provider, session and run options."""

from qnnlint.target.options.flaw import Flaw
from qnnlint.target.target import Target


def review_options(target: Target) -> list[Flaw]:
    """Everything amiss in a target's options. The tables are loaded only when there are options to check."""
    if not (target.ep_options or target.session_options or target.run_options):
        return []
    from qnnlint.target.options import backends, chip_fit, conflicts, keys, values

    return [flaw for part in (keys, values, conflicts, backends, chip_fit) for flaw in part.review(target)]
