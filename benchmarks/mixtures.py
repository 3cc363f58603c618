"""Simulated recordings with a known number of signals, and the ordinary faults of real noise mixed in at random.

The three mixtures share the description in docs/counting.md, and differ wherever it leaves a choice.
"""

import numpy as np
from scipy import signal


def _normal(rng, shape, is_complex):
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape)) / np.sqrt(2) if is_complex else values


def _faults(rng):
    def maybe(chance, *options):
        return options[rng.integers(len(options))] if rng.random() < chance else None

    return {
        "gain": maybe(0.5, 1, 3),
        "colour": maybe(0.4, 0.5, 0.8, "oversampled"),
        "tails": maybe(0.3, "snapshot", "entry"),
        "channel": maybe(0.3, "reference", "dead", "duplicate"),
        "offset": maybe(0.3, True),
    }


def _independent_share(colour):
    return 0.25 if colour == "oversampled" else (1 - (colour or 0) ** 2) / (1 + (colour or 0) ** 2)


def _spoil_channels(rng, x, faults):
    first, second = rng.choice(x.shape[1], 2, replace=False)
    if faults["channel"] == "reference":
        x -= x.mean(axis=1, keepdims=True)
    elif faults["channel"] == "dead":
        x[:, first] = 0
    elif faults["channel"] == "duplicate":
        x[:, first] = x[:, second]
    return x + 5 * _normal(rng, x.shape[1], np.iscomplexobj(x)) if faults["offset"] else x


def filtered_mixture(rng):
    """Orthonormal mixing; sizes from a grid; heavy tails in the noise, then one filter over signals and noise."""
    p, n = rng.choice([6, 8, 12, 16, 32, 64]), rng.choice([50, 100, 300, 1000, 3000])
    is_complex, faults = rng.random() < 0.5, _faults(rng)
    count, colour = rng.integers(min(p // 3, 6) + 1), faults["colour"]
    rows = (n // 4 if colour == "oversampled" else n) + 60
    noise = _normal(rng, (rows, p), is_complex) * 10 ** (rng.uniform(-0.5, 0.5, p) * (faults["gain"] or 0) / 20)
    if faults["tails"]:
        noise /= np.sqrt(rng.chisquare(3, (rows, p if faults["tails"] == "entry" else 1)))
    power = np.exp(rng.uniform(np.log(3), np.log(100), count)) * np.sqrt(p / (n * _independent_share(colour)))
    mixing = np.linalg.qr(_normal(rng, (p, p), is_complex))[0][:count]
    x = noise + (_normal(rng, (rows, count), is_complex) * np.sqrt(power)) @ mixing
    if colour == "oversampled":
        x = signal.resample_poly(x, 4, 1, axis=0)
    elif colour:
        x = signal.lfilter([1], [1, -colour], x, axis=0)
    return _spoil_channels(rng, x[50 : 50 + n], faults), count, faults


def scaled_mixture(rng):
    """Gaussian mixing; log-uniform sizes; white signals; coloured noise, then scaled by heavy tails; float32."""
    p, n = (round(np.exp(rng.uniform(np.log(low), np.log(high)))) for low, high in ((6, 64), (50, 3000)))
    is_complex, faults = rng.random() < 0.5, _faults(rng)
    count, colour = rng.integers(min(p // 3, 6) + 1), faults["colour"]
    noise = _normal(rng, (n, p), is_complex)
    if colour == "oversampled":
        noise = signal.resample(noise[: n // 4], n, axis=0)
    elif colour:
        for row in range(1, n):
            noise[row] = colour * noise[row - 1] + np.sqrt(1 - colour**2) * noise[row]
    if faults["tails"]:
        noise *= np.sqrt(1 / rng.chisquare(3, (n, p if faults["tails"] == "entry" else 1)))
    noise *= 10 ** (rng.uniform(-1, 1, p) * (faults["gain"] or 0) / 20)
    mixing = _normal(rng, (count, p), is_complex)
    power = 3 * (100 / 3) ** rng.random(count) * np.sqrt(p / (n * _independent_share(colour)))
    mixing *= (np.sqrt(power) / np.linalg.norm(mixing, axis=1))[:, None]
    x = _spoil_channels(rng, noise + _normal(rng, (n, count), is_complex) @ mixing, faults)
    return x.astype(np.complex64 if is_complex else np.float32), count, faults


def steered_mixture(rng):
    """A linear array; uniform sizes; gains and heavy tails over signals and noise; oversampling by holding or sinc."""
    p, n = rng.integers(6, 65), rng.choice([50, 100, 200, 500, 1000, 3000])
    is_complex, faults = rng.random() < 0.5, _faults(rng)
    count, colour = rng.integers(min(p // 3, 6) + 1), faults["colour"]
    rows = -(-n // 4) if colour == "oversampled" else n
    phases = np.outer(rng.choice(np.arange(1, p), count, replace=False) / p, np.pi * (np.arange(p) + 0.5))
    mixing = np.exp(2j * phases) / np.sqrt(p) if is_complex else np.cos(phases) * np.sqrt(2 / p)
    power = 3 * (100 / 3) ** rng.random(count) * np.sqrt(p / (n * _independent_share(colour)))
    noise = _normal(rng, (rows, p), is_complex)
    if faults["tails"] == "entry":
        noise /= np.sqrt(rng.chisquare(3, (rows, p)))
    x = noise + (_normal(rng, (rows, count), is_complex) * np.sqrt(power)) @ mixing
    if faults["tails"] == "snapshot":
        x /= np.sqrt(rng.chisquare(3, (rows, 1)))
    if colour == "oversampled":
        x = (np.repeat(x, 4, axis=0) if rng.random() < 0.5 else signal.resample(x, 4 * rows, axis=0))[:n]
    elif colour:
        x = signal.lfilter([1], [1, -colour], x, axis=0)
    return _spoil_channels(rng, x * 10 ** (rng.uniform(-1, 1, p) * (faults["gain"] or 0) / 20), faults), count, faults


def minor_factors(rng):
    """A questionnaire after Tucker, Koopman and Linn: a few major factors, and many minor ones that fade away."""
    count, items, n = rng.integers(1, 7), rng.integers(5, 9), rng.choice([300, 1000, 3000])
    p = count * items + 2
    major = np.eye(count)[np.arange(p) % count] * rng.uniform(0.5, 0.8, (p, 1))
    minor = rng.standard_normal((p, 50)) * 0.85 ** np.arange(50)
    minor *= np.sqrt(rng.uniform(0.03, 0.12)) / np.linalg.norm(minor, axis=1, keepdims=True)
    loadings = np.hstack([major @ np.linalg.cholesky(0.8 * np.eye(count) + 0.2), minor])
    unique = np.sqrt(1 - (loadings**2).sum(axis=1))
    return rng.standard_normal((n, count + 50)) @ loadings.T + unique * rng.standard_normal((n, p)), count, {}


def _correlation_across(rng, kind, p):
    """A correlation matrix for the noise of `p` channels."""
    near = rng.uniform(0.1, 0.7)
    places = np.arange(p)[:, None]
    if kind == "shuffled":
        places = rng.permutation(places)
    elif kind == "grid":
        places = np.stack(np.divmod(np.arange(p), round(np.sqrt(p))), axis=1)
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    if kind == "crosstalk":
        leak = np.eye(p) + near / 3 * (distances == 1)
        return leak @ leak / (leak @ leak)[1, 1]
    return near**distances


def correlated_noise(rng, kind):
    """Up to four clear signals, in noise that fades with distance along a line (in order or not) or over a grid, or
    that leaks into the next channel. Half of the draws have unequal gains.
    """
    p, n = rng.choice([8, 12, 16, 32, 64]), rng.choice([100, 300, 1000, 3000])
    is_complex, count = rng.random() < 0.5, rng.integers(min(p // 4, 4) + 1)
    correlation = _correlation_across(rng, kind, p)
    noise = _normal(rng, (n, p), is_complex) @ np.linalg.cholesky(correlation).T
    power = 3 * 10 ** rng.random(count) * np.linalg.eigvalsh(correlation)[-1] * (1 + np.sqrt(p / n))
    mixing = np.linalg.qr(_normal(rng, (p, p), is_complex))[0][:count]
    x = noise + (_normal(rng, (n, count), is_complex) * np.sqrt(power)) @ mixing
    return x * 10 ** (rng.uniform(-1, 1, p) * rng.integers(2) / 20), count, {}
