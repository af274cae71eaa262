"""The series of Wah and Qian's slides. `variant` changes the starting point, for tuning away from the test spans."""

import numpy as np
from scipy.integrate import solve_ivp

_TRANSIENT = 500  # samples that are thrown away


def mackey_glass(delay: int, count: int = 2000, variant: int = 0) -> np.ndarray:
    """dx/dt = 0.2 x(t-d) / (1 + x(t-d)^10) - 0.1 x, by fourth-order Runge-Kutta with step 0.1, sampled every 6."""
    lag, step = 10 * delay, 0.1
    x = [1.2 - 0.07 * variant] * (lag + 1)

    def slope(now: float, past: float) -> float:
        return 0.2 * past / (1 + past**10) - 0.1 * now

    for _ in range(60 * (count + _TRANSIENT)):
        now, old, new = x[-1], x[-lag - 1], x[-lag]
        a = slope(now, old)
        b = slope(now + step / 2 * a, (old + new) / 2)
        c = slope(now + step / 2 * b, (old + new) / 2)
        x.append(now + step / 6 * (a + 2 * b + 2 * c + slope(now + step * c, new)))
    return np.array(x[::60][-count:])


def henon(count: int = 10_000, variant: int = 0) -> np.ndarray:
    x = [0.0, 0.1 + 0.01 * variant]
    for _ in range(count + _TRANSIENT):
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x[-count:])


def lorenz(count: int = 5500, variant: int = 0) -> np.ndarray:
    """x and z, sampled every 0.05."""

    def slope(_: float, p: np.ndarray) -> list[float]:
        return [10 * (p[1] - p[0]), p[0] * (28 - p[2]) - p[1], p[0] * p[1] - 8 / 3 * p[2]]

    times = 0.05 * np.arange(count + _TRANSIENT)
    return (
        solve_ivp(slope, (0, times[-1]), [1.0 + variant, 1, 1], "DOP853", times, rtol=1e-10, atol=1e-10)
        .y[::2, -count:]
        .T
    )


def ikeda(count: int = 11_500, variant: int = 0) -> np.ndarray:
    """The real and imaginary parts."""
    z = [complex(0.1 + 0.01 * variant, 0.1)]
    for _ in range(count + _TRANSIENT):
        z.append(1 + 0.9 * z[-1] * np.exp(1j * (0.4 - 6 / (1 + abs(z[-1]) ** 2))))
    return np.c_[np.real(z), np.imag(z)][-count:]


def sunspots() -> np.ndarray:
    """Yearly, from 1700 to 1994."""
    from statsmodels.datasets import sunspots

    return sunspots.load_pandas().data["SUNACTIVITY"].to_numpy()[:295]
