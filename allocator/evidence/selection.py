"""What it means that one of many trials came out best. Arrays are (periods, trials) of returns over cash."""

import math
from itertools import combinations

import numpy as np
import scipy

from allocator import metrics

_SLICES = 12
_DRAWS = 1000


def _sharpe(excess: np.ndarray) -> np.ndarray:
    return np.nan_to_num(metrics.sharpe_ratio(excess, periods_per_year=1))


def deflated_sharpe(excess: np.ndarray) -> np.ndarray:
    """Bailey and López de Prado: each trial's probability of a true Sharpe ratio above the best that luck gives."""
    periods, trials = excess.shape
    sharpe, by_luck = _sharpe(excess), 0.0
    if trials > 1:
        tails = scipy.special.ndtri([1 - 1 / trials, 1 - 1 / (trials * math.e)])
        by_luck = sharpe.std(ddof=1) * (tails @ [1 - np.euler_gamma, np.euler_gamma])
    scores = (excess - excess.mean(axis=0)) / np.maximum(excess.std(axis=0), 1e-12)
    squares = scores**2
    variance = 1 - (squares * scores).mean(axis=0) * sharpe + ((squares**2).mean(axis=0) - 1) / 4 * sharpe**2
    return scipy.special.ndtr((sharpe - by_luck) * np.sqrt((periods - 1) / np.maximum(variance, 1e-12)))


def overfitting_probability(excess: np.ndarray) -> float:
    """How often the best trial on one half of the slices of time is in the worse half on the other slices."""
    if excess.shape[1] < 2 or len(excess) < 2 * _SLICES:
        return math.nan
    slices = np.array_split(excess, _SLICES)
    sums = np.array([(np.full(part.shape[1], len(part)), part.sum(axis=0), (part**2).sum(axis=0)) for part in slices])
    chosen = np.array([np.isin(range(_SLICES), half) for half in combinations(range(_SLICES), _SLICES // 2)])

    def sharpe(halves: np.ndarray) -> np.ndarray:
        count, total, squares = np.einsum("hs,smt->mht", halves * 1.0, sums)
        return total / np.sqrt(np.maximum(count * squares - total**2, 1e-24))

    inside, outside = sharpe(chosen), sharpe(~chosen)
    picked = np.take_along_axis(outside, inside.argmax(axis=1)[:, None], axis=1)
    standing = np.sign(picked - outside).sum(axis=1)  # trials beaten less trials lost to
    return float(np.mean((standing < 0) + 0.5 * (standing == 0)))


def superior_predictive_ability(excess: np.ndarray, benchmark: np.ndarray) -> float:
    """Hansen's p-value for "no trial beats the benchmark", with every trial scaled to the benchmark's risk.

    Each draw of blocks is studentized by its own blocks. Two products of matrices give all draws for all trials.
    """
    risk = benchmark.std() or 1.0  # cash has none
    leads = excess * (risk / np.maximum(excess.std(axis=0), 1e-12)) - benchmark[:, None]
    leads = leads[:, leads.std(axis=0) > 1e-9]
    if not leads.size:
        return 1.0
    count, length = len(leads), int(len(leads) ** 0.5)
    blocks, mean = round(count / length), leads.mean(axis=0)
    totals = np.cumsum(np.r_[leads[-length:], leads] - mean, axis=0)
    block_means = (totals[length:] - totals[:-length]) / length  # of the circular block that ends in each period
    picks = np.random.default_rng(0).multinomial(blocks, np.full(count, 1 / count), _DRAWS) / blocks
    misses = picks @ block_means
    error = np.maximum(block_means.std(axis=0) / math.sqrt(blocks - 1), 1e-300)
    errors = np.sqrt(np.maximum(picks @ block_means**2 - misses**2, 0) / (blocks - 1))
    errors = np.where(errors > 1e-6 * error, errors, error)
    # A trial that is clearly worse than the benchmark could not have won by luck either.
    hopeless = mean < -error * math.sqrt(2 * math.log(max(math.log(count), 1)))
    by_luck, best = ((misses + mean * hopeless) / errors).max(axis=1), (mean / error).max()
    return float(np.mean(by_luck >= best)) if best > 0 else 1.0
