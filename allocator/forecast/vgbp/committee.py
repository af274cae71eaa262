"""Which networks are trained, and how much each counts in the forecast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from allocator.errors import TrainingError
from allocator.forecast.threads import in_threads
from allocator.forecast.vgbp.decay import resting_weights
from allocator.forecast.vgbp.lagrangian import Lagrangian
from allocator.forecast.vgbp.network import Shape, fresh_weights
from allocator.forecast.vgbp.search import Expected, PublishedSearch, Search
from allocator.forecast.vgbp.second_order import SecondOrderSearch
from allocator.forecast.vgbp.settings import MOST_WEIGHTS, VGBPSettings

_LAGS = (1, 2, 4, 8, 12, 16, 24, 32, 64, 128, 256, 512)
_HIDDEN = (0, 2, 4, 8, 16, 24, 32, 64, 128, 256)
_SURVEYED = 2000  # shapes are compared on so many of the latest values, and then the chosen ones go on with all
_STEPS = 80  # of one second-order start
_LEVEL_SHARE = 0.4  # of the remaining work, for one number of hidden units
_ALL_ROWS_SHARE = 0.5  # of the whole work, added for going on with all rows
_FIRST_ORDER_WORK = 2.4e10  # rows times weights times steps: half a minute
_LOOP_SLACK = 2.0  # how many times the best loop's error goes unpunished
_LEAST_GAIN = 0.02  # over the linear model's error, for hidden units to be kept
_NOISY = 0.01  # the nMSE above which loops say little, and errors are well enough known for small gaps to count
_CLEAN_SHARPNESS, _NOISY_SHARPNESS = 1.5, 4.0  # a member's share falls with this power of its rank
_LEAST_SHARE = 0.03  # of the best member's


class Member(NamedTuple):
    search: Search
    expected: Expected
    loop: float  # the usual error of its closed loop on the training span

    @property
    def shape(self) -> Shape:
        return self.search.problem.shape

    def rank(self, rivals: Sequence["Member"]) -> float:
        """The merit, made worse as far as the loop is clearly worse than the best."""
        if is_noisy(rivals):
            return self.expected.merit
        return self.expected.merit * max(1, self.loop / _LOOP_SLACK / min(rival.loop for rival in rivals))


@dataclass
class Committee:
    """Grows networks from a linear one up to `largest`, and weighs them by the errors to expect of them.

    Work is counted and never timed, so the result is the same on any machine.
    """

    largest: Shape
    inputs: np.ndarray
    targets: np.ndarray
    settings: VGBPSettings
    is_loop: bool  # each target is the next row of inputs
    overlap: int
    random: np.random.Generator
    jobs: int | None

    def __post_init__(self) -> None:
        self.rows = len(self.targets)
        if self.settings.grows:
            known = np.flatnonzero(np.isfinite(self.targets).all(axis=1))
            surveyed = max(_SURVEYED // self.largest.outputs, 20 * self.largest.taps)
            self.rows -= max(known[-surveyed:][0] - self.largest.lags + 1, 0)
        self.left = self.budget = min(6e10 + 1.1e8 * self.targets.size, 2e11)  # two to six seconds
        self.trained: list[Member] = []

    def run(self) -> tuple[list[Member], np.ndarray]:
        """The members, best first, and their shares."""
        if self.settings.grows:
            self._grow()
        else:
            self._train([self.largest])
        self._repeat()
        members, shares = self._chosen(self.trained)
        if self.rows < len(self.targets):
            members, shares = self._chosen(self._on_all_rows(members))
        if self.settings.second_order and self.settings.window_count:
            list(in_threads(self._validate, members, self.jobs))
        return members, shares

    def _grow(self) -> None:
        """Add hidden units while that helps, at as many of the best numbers of lags as the work allows."""
        lags, best = _up_to(self.largest.lags, _LAGS), [math.inf]
        levels = _up_to(self.largest.hidden, _HIDDEN)[0 if self.largest.linear else 1 :]
        for hidden in levels:
            shapes = [self.largest._replace(lags=count, hidden=hidden) for count in lags]
            fitting = [shape for shape in shapes if shape.size <= min(self.rows * shape.outputs, MOST_WEIGHTS)]
            share = 1 if hidden == levels[-1] else _LEVEL_SHARE
            chosen = self._affordable(fitting, share * self.left) or self._affordable(fitting, 2 * self.left)[:1]
            if self.trained and not chosen:
                return
            members = self._train(chosen or shapes[:1])
            best.append(min(member.expected.merit for member in members))
            if hidden >= 4:  # smaller networks say little about the lags that a large one needs
                members.sort(key=lambda member: member.rank(self.trained) * member.shape.size)
                lags = [member.shape.lags for member in members]
            if hidden >= 8 and min(best[-2:]) > min(best):
                return

    def _repeat(self) -> None:
        """Start the best shapes again from other weights, each in proportion to its share."""
        wanted = self.settings.restarts or self.settings.most_members
        if self.settings.grows:
            members, shares = self._chosen(self.trained)
            if is_noisy(members) and not self.settings.restarts:
                return  # they would end where the first starts did, and crowd out other shapes
            turns = np.argsort(-(shares[:, None] / np.arange(1, wanted + 1)).ravel(), kind="stable")[: wanted - 1]
            shapes = [members[turn // wanted].shape for turn in turns if members[turn // wanted].shape.hidden]
        else:
            shapes = [self.largest] * (wanted - 1)
        is_asked = self.settings.restarts or not self.settings.second_order
        self._train(shapes if is_asked else self._affordable(shapes, self.left))

    def _affordable(self, shapes: Sequence[Shape], work: float) -> list[Shape]:
        """Each in turn, if what is left of the work covers it."""
        chosen = []
        for shape in shapes:
            if (cost := _STEPS * _step_work(shape, self.rows)) <= work:
                chosen.append(shape)
                work -= cost
        return chosen

    def _train(self, shapes: Sequence[Shape]) -> list[Member]:
        starts = list(zip(shapes, self.random.spawn(len(shapes)), strict=True))
        members = list(in_threads(lambda start: self._start(*start), starts, self.jobs))
        self.left -= sum(min(one.search.steps, _STEPS) * _step_work(one.shape, self.rows) for one in members)
        self.trained += members
        return members

    def _start(self, shape: Shape, random: np.random.Generator) -> Member:
        settings = self.settings
        search: Search
        if settings.second_order:
            rest = resting_weights(shape, self.inputs if self.is_loop else None)
            start = self._problem(shape, self.rows), rest + fresh_weights(shape, random, spread=1.0), settings, random
            search = SecondOrderSearch(*start, overlap=self.overlap, rest=rest)
            steps = np.clip(self.budget / _step_work(shape, self.rows), 20, _STEPS)
        else:
            problem = self._problem(shape, self.rows, settings.window_count)
            search = PublishedSearch(problem, fresh_weights(shape, random), settings, random)
            steps = np.clip(_FIRST_ORDER_WORK / (self.rows * shape.size), 1000, 400_000)
        search.run(settings.steps or int(steps))
        return self._judged(search)

    def _problem(self, shape: Shape, rows: int, windows: int = 0) -> Lagrangian:
        inputs, targets = self.inputs[-rows:], self.targets[-rows:]
        return Lagrangian(shape, inputs, targets, windows, self.settings.window_length, self.is_loop)

    def _judged(self, search: Search) -> Member:
        if not search.nmse < 2:
            return Member(search, Expected(math.inf, math.inf), 1e30)
        loop = search.problem.loop_error(search.point.weights, self.largest.lags) if self.is_loop else 1.0
        return Member(search, search.expected_errors(self.largest.lags), loop)

    def _on_all_rows(self, members: list[Member]) -> list[Member]:
        """As many of the best as can take twenty steps."""
        work = np.cumsum([_step_work(member.shape, len(self.targets)) for member in members])
        allowed = _ALL_ROWS_SHARE * self.budget
        count = max(int(np.searchsorted(work, allowed / 20)), 1)
        steps = self.settings.steps or int(np.clip(allowed / work[count - 1], 10, _STEPS))

        def go_on(member: Member) -> Member:
            member.search.move_to(self._problem(member.shape, len(self.targets)))
            member.search.run(steps)
            return self._judged(member.search)

        return list(in_threads(go_on, members[:count], self.jobs))

    def _validate(self, member: Member) -> None:
        assert isinstance(member.search, SecondOrderSearch)
        member.search.validate(self._problem(member.shape, len(self.targets), self.settings.window_count))

    def _chosen(self, members: Sequence[Member]) -> tuple[list[Member], np.ndarray]:
        members = [member for member in members if math.isfinite(member.expected.merit)]
        if not members:
            raise TrainingError("Every start gave a diverging network. Use less feedback, or more restarts.")
        # Hidden units that only copy the linear path would flatten it outside the training range.
        linear = min((member.expected.error for member in members if not member.shape.hidden), default=math.inf)
        members = [one for one in members if not one.shape.hidden or one.expected.error < (1 - _LEAST_GAIN) * linear]
        ranks = np.array([member.rank(members) for member in members])
        order = np.argsort(ranks, kind="stable")[: self.settings.most_members]
        sharpness = _NOISY_SHARPNESS if is_noisy(members) else _CLEAN_SHARPNESS
        shares = (ranks[order] / ranks.min()) ** -sharpness
        shares = shares[shares > _LEAST_SHARE]
        return [members[place] for place in order[: len(shares)]], shares / shares.sum()


def is_noisy(members: Sequence[Member]) -> bool:
    return min(members, key=lambda member: member.expected.merit).search.nmse > _NOISY


def _up_to(most: int, sizes: Sequence[int]) -> list[int]:
    return [*(size for size in sizes if size < most), most]


def _step_work(shape: Shape, rows: int) -> float:
    """About the multiplications of one second-order step, with allowances for what is slower than those."""
    values = rows * shape.outputs
    through_time = 500 * values * shape.size if shape.feedback else 0
    return (values + shape.size) * (shape.size + 80) ** 2 + through_time + 6e6
