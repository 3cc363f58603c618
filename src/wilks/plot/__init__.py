"""Pictures. Each function takes a result and an optional Matplotlib `ax`, draws on it and returns it."""

from wilks.plot.coefficients import intervals, region
from wilks.plot.planning import power, selection
from wilks.plot.scans import manhattan, qq
from wilks.plot.signals import counts, criteria, eigenvalues
from wilks.plot.testing import bootstrap, profile

__all__ = [
    "bootstrap",
    "counts",
    "criteria",
    "eigenvalues",
    "intervals",
    "manhattan",
    "power",
    "profile",
    "qq",
    "region",
    "selection",
]
