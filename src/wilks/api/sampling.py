"""The options that score matching and a user's own loss share: repeat counts, clusters and the kind of sandwich."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wilks.api.regression import check_inference
from wilks.data.regression import require
from wilks.errors import InputError
from wilks.models.observed import Sampling
from wilks.numerics.types import Array


class RowOptions(NamedTuple):
    freq_weights: Any
    cluster: Any
    robust: str | None

    @property
    def column_names(self) -> set[str]:
        return {value for value in (self.freq_weights, self.cluster) if isinstance(value, str)}

    def checked_robust(self, sampling: Sampling) -> str | None:
        robust = check_inference(self.robust, "expected", sampling.n_clusters)
        if robust in ("HC2", "HC3"):
            raise InputError(f"{robust} needs each row's leverage, which only a regression has. Use HC0 or HC1.")
        return robust

    def sampling(self, data: Any, complete: Array, vectors: Sequence[Array]) -> tuple[Sampling, Array, tuple[str, ...]]:
        """How the rows that count were observed, which they are, and notes on the others."""
        from wilks.data.groups import label_codes
        from wilks.data.observations import numeric_column, option_values

        n_rows, frequency, cluster = len(complete), None, None
        if self.freq_weights is not None:
            frequency = numeric_column("freq_weights", option_values("freq_weights", self.freq_weights, data, n_rows))
            require(~(frequency < 0) & ~np.isinf(frequency), "freq_weights", frequency, "finite, and zero or more")
            complete = complete & ~np.isnan(frequency)
        if self.cluster is not None:
            labels = option_values("cluster", self.cluster, data, n_rows)
            cluster = label_codes("cluster", "cluster", {"cluster": labels})
            complete = complete & (cluster >= 0)
        kept = complete if frequency is None else complete & (frequency > 0)
        n_dropped, n_uncounted = n_rows - int(complete.sum()), int(complete.sum() - kept.sum())
        if not kept.any():
            raise InputError("No rows are left to fit: each has a missing value or no weight.")
        notes = (f"Dropped {n_dropped:,} of {n_rows:,} rows with missing values.",) * bool(n_dropped)
        notes += (f"Left out {n_uncounted:,} of {n_rows:,} rows with zero weight.",) * bool(n_uncounted)
        sampling = Sampling(int(kept.sum()), None if frequency is None else frequency[kept])
        if cluster is not None:
            present, codes = np.unique(cluster[kept], return_inverse=True)
            sampling = sampling._replace(cluster=codes, n_clusters=len(present))
        return sampling._replace(vectors=vectors if kept.all() else [part[kept] for part in vectors]), kept, notes
