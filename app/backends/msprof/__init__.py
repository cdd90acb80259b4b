"""Timing on an Ascend NPU under `msprof op`. `output` reads its folders, and needs no torch."""
