"""R's fits to real data, and hard inputs solved in 80-digit arithmetic."""

import json
import runpy

import pytest
from support import REFERENCE, needs_reference

import wilks

CASES = [
    pytest.param(case, path.parent, id=f"{path.parent.name}-{case['name']}")
    for path in (REFERENCE / folder / "cases.json" for folder in ("r", "hard"))
    if path.exists()
    for case in json.loads(path.read_text())
]


@needs_reference
@pytest.mark.parametrize(("case", "folder"), CASES)
def test_agrees_with_the_reference(case, folder, monkeypatch):
    anova = wilks.Fit.anova  # No figure that is compared needs resampling.
    monkeypatch.setattr(wilks.Fit, "anova", lambda fit: anova(fit, calibration="asymptotic"))
    assert runpy.run_path(str(REFERENCE / "check.py"))["faults"](case, folder) == []
