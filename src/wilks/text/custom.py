"""Sentences on how the search over a user's own loss ended."""

from collections.abc import Sequence

import numpy as np

from wilks.errors import listed
from wilks.solver.ending import Ending

_FAULTS = {
    "kink": "{function} is not smooth in {names}: it has a kink, a jump or noise there, so no curvature can be found.",
    "edge": "The best value of {names} lies at the edge of where {function} is finite. If that edge is a fixed limit, "
    "give it in bounds. If it moves with the data, the three tests do not apply.",
    "unbounded": "The fit improves without limit as {names} goes to zero or to infinity, so there is no optimum.",
    "stuck": "No optimum was found. Try another start, more restarts, or bounds.",
}


def ending_notes(ending: Ending, names: Sequence[str], function: str) -> tuple[str, ...]:
    if ending.fault is not None and ending.culprits is not None:
        culprits = listed(names[place] for place in np.flatnonzero(ending.culprits).tolist())
        return (_FAULTS[ending.fault].format(function=function, names=culprits),)
    notes = []
    if ending.exploration.n_minima > 1:
        notes.append(
            f"There are several local optima. This is the best of the {ending.exploration.n_minima} that were found; "
            "another start or more restarts may find a better one."
        )
    if ending.exploration.passed_over:
        notes.append(f"A degenerate fit, such as a spike on a few rows, has a better {function} and was passed over.")
    return tuple(notes)
