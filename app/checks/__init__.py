"""Running a kernel and comparing its outputs with the reference."""
