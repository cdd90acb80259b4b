"""Drop-in modules on tiletune's kernels. The differentiable functions are in `tiletune.nn.functional`."""

from . import functional
from .modules import LayerNorm, RMSNorm
from .swap import swap_norms

__all__ = ["LayerNorm", "RMSNorm", "functional", "swap_norms"]
