"""Users' own kernels: the decorators, the recording of launches, and the stand-in device."""
