"""What the runtime makes of provider, session and run options."""

from qnnlint.target.options.flaw import Flaw
from qnnlint.target.target import Target


def review_options(target: Target) -> list[Flaw]:
    """Everything amiss in a target's options. The tables are loaded only when there are options to check."""
    if not (target.ep_options or target.session_options or target.run_options):
        return []
    from qnnlint.target.options import attributes, backends, chip_fit, conflicts, keys, optimisers, values

    parts = (keys, values, attributes, optimisers, conflicts, backends, chip_fit)
    return [flaw for part in parts for flaw in part.review(target)]
