"""A slice of benchmarks/study_calibration.py. Each design has few replicates, so the sizes are pooled."""

import numpy as np
from study_calibration import study_design


def sizes(is_right):
    return np.array([study_design(7, number, is_right, 100, most=1, with_power=False)["size"] for number in range(14)])


def test_right_designs_keep_their_level():
    reported = sizes(is_right=True)[:, 0]
    assert 0.035 < reported.mean() < 0.065
    assert reported.max() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 100)


def test_misspecified_designs_keep_their_level_where_the_textbook_does_not():
    reported, _, _, lr = sizes(is_right=False).T
    assert 0.035 < reported.mean() < 0.07
    assert reported.max() < 0.15
    assert lr.mean() > 0.1
