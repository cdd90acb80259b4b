"""Registration of the hyper-connection operator."""

from .spec import Attribute, builtin

MAX_SINKHORN_ITERATIONS = 1000

SPECS = (
    builtin(
        "mhc_pre_sinkhorn:MhcPreSinkhorn",
        "Gates and mixing matrix of manifold-constrained hyper-connections",
        ("m_split", "m_k_split", "split_phi"),
        (
            Attribute("hc_mult", 4, "residual streams per token", (2, 4, 8)),
            Attribute("num_iters", 20, "Sinkhorn iterations"),
            Attribute("need_backward", True, "whether the five outputs for the backward pass are written"),
        ),
        dtypes=("fp16", "bf16"),
        constraint=lambda dtype, rows, width, attrs: (
            f"num_iters must be at most {MAX_SINKHORN_ITERATIONS}"
            if int(attrs["num_iters"]) > MAX_SINKHORN_ITERATIONS
            else None
        ),
    ),
)
