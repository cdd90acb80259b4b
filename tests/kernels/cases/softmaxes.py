from tests.support.operator_cases import Case
from tiletune import kernels

CASES = [
    Case("softmax", lambda w, t: {"y": kernels.softmax(t["x"])}, {}, lambda w, t: {"y": t["x"].softmax(-1)}),
]
