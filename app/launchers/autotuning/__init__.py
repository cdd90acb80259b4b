"""`tiletune.autotune`, built on Triton's own autotuner."""
