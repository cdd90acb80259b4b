from tests.support.operator_cases import Case, named
from tiletune import kernels


def call(w, t):
    attrs = {name: w.attr(name) for name in ("hc_mult", "num_iters", "need_backward")}
    x = t["x"].unflatten(1, (attrs["hc_mult"], -1))
    outputs = kernels.mhc_pre_sinkhorn(x, t["phi"], t["alpha"], t["bias"], **attrs)
    return named("hin h_post h_res h_pre hc_before_norm inv_rms sum_out norm_out", outputs)


CASES = [
    Case("mhc_pre_sinkhorn", call, attrs, rows=19, widths=(50, 64, 1))
    for attrs in ({"hc_mult": 2, "num_iters": 1}, {"need_backward": False}, {"num_iters": 3})
]
