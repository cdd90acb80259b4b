"""Fit the estimate's constants to timings published from Ascend hardware, and say how good it is.

    python benchmarks/estimate_fit.py DIR

DIR holds the tables that `published_times.py` reads. Those of MindSpore AKG were timed another way, and only
test the ranking within each case. Run it under triton-ascend 3.2 without TRITON_ALL_BLOCKS_PARALLEL, since
the large grids were timed unfolded.
"""

import argparse
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from published_kernels import screen_for
from published_times import Timing, akg_timings, fitted_timings
from scipy.optimize import least_squares

from tiletune.compiler.estimate import FITTED, Constants, estimate_us
from tiletune.compiler.work import Work, work_by_program
from tiletune.operators.request import requests_of

# The data cannot separate all the constants, so each is held within about a factor of two of a guess.
GUESS = Constants(1.0, 0.03, 0.037, 0.5, 40, 1.5, 0.13, 25)
GUESS_SPREAD, TIMING_SPREAD = 0.7, 0.1
TIE = 1.05
"""Published times closer than this ratio have no order to get right."""


@dataclass(frozen=True)
class Point:
    timing: Timing
    programs: list[Work]
    double_buffered: bool

    def estimate(self, constants: Constants) -> float:
        return estimate_us(self.programs, self.timing.chip, self.double_buffered, constants)

    def ratio(self, constants: Constants) -> float:
        return self.estimate(constants) / self.timing.time_us


def points_of(timings: Iterable[Timing]) -> Iterator[Point]:
    """Of those for which our version of the kernel compiles."""
    for timing in timings:
        ((request, compiled),) = screen_for(timing.chip).compile(requests_of(timing.plan))
        if compiled.verdict.fits:
            programs = work_by_program(compiled, request)
            for work in programs:
                work["argument_bytes"] = timing.argument_bytes or work["argument_bytes"]
            yield Point(timing, programs, bool(compiled.verdict.multibuffer))


def fit(points: Sequence[Point]) -> Constants:
    guess = np.log(astuple(GUESS))

    def residuals(logarithms: Any) -> list[float]:
        constants = Constants(*np.exp(logarithms).tolist())
        errors = [math.log(one.ratio(constants)) / TIMING_SPREAD for one in points]
        return [*errors, *((logarithms - guess) / GUESS_SPREAD)]

    # Some readings contradict their neighbours, so large errors count by their size and not by its square.
    solution = least_squares(residuals, guess, loss="soft_l1", xtol=1e-3, ftol=1e-4).x
    return Constants(*(float(f"{value:.3g}") for value in np.exp(solution)))


def held_out(points: Sequence[Point], by: str) -> dict[str, object]:
    """Each group of points is estimated by a fit to all the others."""
    errors = {}
    for group in dict.fromkeys(getattr(one.timing, by) for one in points):
        constants = fit([one for one in points if getattr(one.timing, by) != group])
        errors[group] = [abs(one.ratio(constants) - 1) for one in points if getattr(one.timing, by) == group]
    every = list(itertools.chain(*errors.values()))
    return {
        "median": round(median(every), 3),
        "worst": round(max(every), 3),
        "medians": {f"{group} ({len(found)})": round(median(found), 3) for group, found in errors.items()},
    }


def ranking(points: Iterable[Point], constants: Constants) -> dict[str, float]:
    cases = defaultdict(list)
    for one in points:
        cases[one.timing.case].append((one.timing.time_us, one.estimate(constants)))
    ranked = [sorted(times) for times in cases.values() if len(times) > 1]
    pairs = [(a, b) for times in ranked for a, b in itertools.combinations(times, 2) if b[0] > TIE * a[0]]
    regrets = [min(times, key=lambda pair: pair[1])[0] / times[0][0] for times in ranked]
    return {
        "timings_ranked": sum(map(len, ranked)),
        "cases": len(ranked),
        "pairs": len(pairs),
        "pairs_in_order": sum(faster[1] < slower[1] for faster, slower in pairs),
        "cases_with_pick_within_5_percent": sum(regret <= TIE for regret in regrets),
        "worst_pick_over_best": round(max(regrets), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    folder = parser.parse_args().folder
    points = list(points_of(fitted_timings(folder)))
    constants, akg = fit(points), list(points_of(akg_timings(folder)))
    report = {
        "shipped": asdict(FITTED),
        "fitted": asdict(constants),
        "points": [
            f"{one.timing.kernel}, {one.timing.case}: {one.timing.time_us:.1f}, {one.estimate(constants):.1f}"
            for one in points
        ],
        "error_on_a_kernel_left_out": held_out(points, "kernel"),
        "error_on_a_source_left_out": held_out(points, "source"),
        "ranking_of_fitted": ranking(points, constants),
        "ranking_of_akg": ranking(akg, constants),
        "median_error_on_akg": round(median(abs(one.ratio(constants) - 1) for one in akg), 3),
    }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
