from torch.nn import functional

from tests.support.operator_cases import Case, named
from tiletune import kernels


def cross_entropy(op, attrs):
    def pytorch(w, t):
        logits, labels = t["logits"].clone().requires_grad_(), t["labels"]
        loss = functional.cross_entropy(
            logits, labels if labels.ndim == 2 else labels.long(), reduction="none"
        )
        loss.sum().backward()
        return {"loss": loss.detach(), "backprop": logits.grad}

    return Case(
        op,
        lambda w, t: named("loss backprop", getattr(kernels, op)(t["logits"], t["labels"])),
        attrs,
        pytorch,
    )


def nll_loss(**attrs):
    reduction = attrs.get("reduction", "mean")
    return Case(
        "nll_loss",
        lambda w, t: named("loss total_weight", kernels.nll_loss(**t, reduction=reduction)),
        attrs,
        lambda w, t: {
            "loss": functional.nll_loss(t["x"], t["target"].long(), t.get("weight"), reduction=reduction)
        },
        rows=11 if "inner" in attrs else 43,
        widths=(300, 1),
    )


CASES = [
    cross_entropy("softmax_cross_entropy", {}),
    cross_entropy("sparse_softmax_cross_entropy", {"label_dtype": "int32"}),
    cross_entropy("sparse_softmax_cross_entropy", {}),
    nll_loss(),
    nll_loss(reduction="sum", target_dtype="uint8", has_weight=True),
    nll_loss(reduction="none", target_dtype="int32", inner=5),
    nll_loss(has_weight=True, param_dtype="fp32", inner=6),
]
