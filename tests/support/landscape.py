"""Made-up times with the shape of a real kernel's: larger tiles are faster, up to where the UB ends."""

from tiletune.core.results import Rejection, Verdict

UB_ELEMENTS = 14_000


def fits(config):
    return config["BT"] * config["BLOCK_N"] <= UB_ELEMENTS * (1 if config["multibuffer"] else 1.5)


def time_us(config):
    per_tile = 1 + 4000 / (config["BT"] * config["BLOCK_N"])
    second_pass = 1 if config["variant"] == "whole_row" else 1.4
    overlap = 1 if config["multibuffer"] else 1.3
    return 10 * per_tile * second_pass * overlap * (1 + 0.08 * abs(config["grid_multiple"] - 2))


def result(config):
    return time_us(config) if fits(config) else None


def verdict(config):
    return Verdict(code_hash=config.key) if fits(config) else Verdict(Rejection("ub_overflow", "too large"))


def regret(found, candidates):
    return min(filter(None, map(result, found))) / min(filter(None, map(result, candidates)))
