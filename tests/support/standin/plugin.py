"""`two_step`: two launches, one's name a prefix of the other's, and a vendor call of two kernels."""

from tiletune.core.catalogue import Attribute, OperatorSpec, register

VENDORS = ("two_kernels", "none", "lacked", "refuses", "waits")

register(
    OperatorSpec(
        "two_step",
        "tests.support.standin.two_step:TwoStep",
        "Four times x, in two launches",
        ("plain",),
        (Attribute("vendor", VENDORS[0], "how the vendor's call behaves", VENDORS),),
    )
)
