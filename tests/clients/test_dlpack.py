"""Tensors handed between libtnsr and PyTorch."""
import numpy as np
import pytest
import torch
from library import Failure, Tensor, call, computed
from support import result, same

DTYPES = {"bool": torch.bool, "u8": torch.uint8, "i16": torch.int16, "i64": torch.int64, "u32": torch.uint32,
          "f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64,
          "c64": torch.complex64, "f8e4m3": torch.float8_e4m3fn, "f8e5m2": torch.float8_e5m2}


@pytest.mark.parametrize("view",
                         ["x", "x.permute(2, 0, 1)", "x[1:, ::2, 3]", "x[0, 0].expand(3, 6)", "x[1, 2, 3]"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_both_ways_without_a_copy(dtype, view):
    if dtype.startswith("f8") and torch.__version__ < "2.9":
        pytest.skip("this PyTorch has no DLPack codes for 8-bit floats")
    x = eval(view, {"x": (torch.arange(120) % 7).reshape(4, 5, 6).to(DTYPES[dtype])})
    tensor = Tensor.of(x)
    back = torch.from_dlpack(tensor)
    assert (tensor.dtype, tensor.address, tensor.strides) == (dtype, x.data_ptr(), x.stride())
    assert (back.dtype, back.data_ptr()) == (x.dtype, x.data_ptr())
    assert (back.stride(), back.shape) == (x.stride(), x.shape)
    call("save", tensor.handle, "x.npy", None)
    same(result("convert", "x.npy", "--dtype", "c128"), x.to(torch.complex128).numpy())


def test_a_result_outlives_its_handle_and_shares_what_is_written():
    a, b = torch.randn(64, 48).bfloat16(), torch.randn(32, 48).bfloat16()
    tensor = computed("f32(a) @ f32(b)", a=Tensor.of(a), b=Tensor.of(b.T))
    product = torch.from_dlpack(tensor)
    product += 1
    same(np.from_dlpack(computed("x", x=tensor)), product.numpy())
    del tensor
    torch.testing.assert_close(product, a.float() @ b.float().T + 1)


def test_a_type_that_tnsr_lacks_stays_with_its_owner():
    x = torch.ones(3).to(torch.complex32)
    with pytest.raises(Failure, match="type code 5, with 32 bits"):
        Tensor.of(x)
    assert x.real.sum() == 3
