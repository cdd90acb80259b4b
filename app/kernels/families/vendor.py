"""Whether this host has a vendor's call."""

import re
from collections.abc import Callable
from types import ModuleType

from ..operator import VendorCall

_LACKED = re.compile(r"do not have aclnn implementation|do not support this api|not in libopapi\.so")
"""How torch_npu says that it knows an operator which this chip or this CANN lacks."""


def if_available(make: Callable[[], VendorCall | None]) -> VendorCall | None:
    """`make`'s call, or None if this host lacks it. Any other failure is raised.

    The call is made once, since a lambda looks its operator up only then, and so does torch_npu in CANN.
    """
    try:
        if call := make():
            call()
    except Exception as error:
        if _is_absence(error):
            return None
        raise
    return call


def _is_absence(error: Exception) -> bool:
    if isinstance(error, AttributeError):
        # `torch.ops.npu` is a module too. On any other object, a missing attribute is the operator's bug.
        return isinstance(error.obj, ModuleType)
    return isinstance(error, ImportError | NotImplementedError) or bool(_LACKED.search(str(error)))
