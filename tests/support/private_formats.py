"""torch_npu's two operators on formats, for CPU tensors. They have its schemas, and are really dispatched."""

import pytest
import torch

from tiletune.kernels import formats

ND, NZ = 2, 29


def format_of(tensor):
    return getattr(tensor.untyped_storage(), "npu_format", ND)


def _cast(tensor, acl_format):
    """As in torch_npu, the whole storage is converted, and the sizes and strides stay."""
    if format_of(tensor) == acl_format:
        return tensor
    whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    storage = (whole.flip(0) if NZ in (acl_format, format_of(tensor)) else whole.clone()).untyped_storage()
    storage.npu_format = acl_format
    return whole.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


@pytest.fixture
def cast(monkeypatch):
    """Gives a copy in another format. One in NZ is stored backwards, so that reading it as rows shows."""
    monkeypatch.setattr(formats, "_DEVICE_TYPE", "cpu")
    with torch.library._scoped_library("npu", "FRAGMENT") as library:
        library.define("get_npu_format(Tensor input) -> int")
        library.define("npu_format_cast(Tensor input, int acl_format, int? customize_dtype=None) -> Tensor")
        library.impl("get_npu_format", format_of, "CPU")
        library.impl("npu_format_cast", _cast, "CPU")
        yield lambda tensor, acl_format=NZ: _cast(tensor.detach(), acl_format)
