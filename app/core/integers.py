"""Rounding whole numbers to multiples and to powers of two."""


def cdiv(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    return cdiv(value, multiple) * multiple


def next_power_of_two(value: int) -> int:
    return 1 << (value - 1).bit_length()


def powers_of_two(lowest: int, highest: int) -> list[int]:
    return [1 << bit for bit in range(highest.bit_length()) if 1 << bit >= lowest]
