"""Which model do the data support, and can the p-value be trusted?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wilks.errors import InputError

if TYPE_CHECKING:
    from wilks.api.choices import conditional_logit as conditional_logit
    from wilks.api.comparing import compare as compare
    from wilks.api.counting import count_signals as count_signals
    from wilks.api.counting_plan import SignalPlan as SignalPlan
    from wilks.api.counting_plan import plan_signals as plan_signals
    from wilks.api.counting_plan import simulate_array as simulate_array
    from wilks.api.counting_result import SignalCount as SignalCount
    from wilks.api.counting_spectrum import Eigenspectrum as Eigenspectrum
    from wilks.api.custom import m_estimate as m_estimate
    from wilks.api.custom import mle as mle
    from wilks.api.fit import Fit as Fit
    from wilks.api.geometry import Geometry as Geometry
    from wilks.api.hypothesis import HypothesisResult as HypothesisResult
    from wilks.api.hypothesis import OneTest as OneTest
    from wilks.api.lags import ArOrder as ArOrder
    from wilks.api.lags import ar_order as ar_order
    from wilks.api.matching import score_matching as score_matching
    from wilks.api.planning import plan as plan
    from wilks.api.planning_result import Plan as Plan
    from wilks.api.planning_result import PowerTable as PowerTable
    from wilks.api.region import Region as Region
    from wilks.api.regression import glm as glm
    from wilks.api.regression import glm_xy as glm_xy
    from wilks.api.selecting import Selection as Selection
    from wilks.report import write_report as write_report
    from wilks.text.files import to_csv as to_csv

__version__ = "0.2.0"

# Names load on first use, so that importing wilks does not pay for SciPy and pandas.
_HOMES = {
    "count_signals": "api.counting",
    "simulate_array": "api.counting_plan",
    "plan_signals": "api.counting_plan",
    "SignalPlan": "api.counting_plan",
    "SignalCount": "api.counting_result",
    "Eigenspectrum": "api.counting_spectrum",
    "Fit": "api.fit",
    "HypothesisResult": "api.hypothesis",
    "OneTest": "api.hypothesis",
    "Geometry": "api.geometry",
    "Region": "api.region",
    "compare": "api.comparing",
    "ar_order": "api.lags",
    "ArOrder": "api.lags",
    "Selection": "api.selecting",
    "plan": "api.planning",
    "Plan": "api.planning_result",
    "PowerTable": "api.planning_result",
    "conditional_logit": "api.choices",
    "score_matching": "api.matching",
    "mle": "api.custom",
    "m_estimate": "api.custom",
    "glm": "api.regression",
    "glm_xy": "api.regression",
    "to_csv": "text.files",
    "write_report": "report",
}

__all__ = ["InputError"]
__all__.extend(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("wilks.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'wilks' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"wilks.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, "plot"])
