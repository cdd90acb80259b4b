"""Kernel hashes that outlive a rewrite of their source."""

SAME_CODE = {
    "87d27056003bf458": "78568df9525572ce",  # layer_norm_fwd_1pass
    "24973817e114aaf1": "558e4faec4f3dc0b",  # layer_norm
    "e657ee8f3e6c48d4": "cc5b28d868253b9d",  # rms_norm
    "937a33fb56993494": "5d057d8b0dde3bd1",  # add_rms_norm
    "904381d126c2efff": "17844fef30236526",  # layer_norm_grad
    "6721b8b1beab9efb": "34e0acceffbd6769",  # rms_norm_grad
    "1d314ddc2c943ff3": "a40cd502d0ecefc7",  # rms_norm_grad_quant
    "9f7014a566dbfb50": "1fb5045b14d8c28d",  # rms_norm_quant
    "94b7c621f120cdd2": "c64fa614d7f364bc",  # ada_layer_norm
    "8b451ebd33aa0b55": "cbb90bc5791036e3",  # softmax
    "efea97a79bfafa48": "597b16528a97c5a5",  # log_softmax
    "c42cc03d03c28210": "2f67b0928a3fad60",  # softmax_grad
}
"""Rewritten sources that compile to a release's code, and that release's hash. Any further edit misses."""
