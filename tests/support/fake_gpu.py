"""Lets a script for CUDA run with no GPU: its tensors are fake, and CUDA is a private device.

Torch's own checks of devices apply, in backward too. They miss a convolution's input against its
weight, and a GPU index into a CPU tensor. Tensors have no values, so `.item()`, `.numpy()` and
Adam's step fail. The set-up cannot be undone, so it needs a process of its own.
"""

import torch
from torch._subclasses import fake_tensor
from torch.overrides import TorchFunctionMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_DEVICE = "gpu:0"


def _redirected(value):
    is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return _DEVICE if is_cuda else value


class _CudaIsFake(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        args = [_redirected(value) for value in args]
        kwargs = {name: _redirected(value) for name, value in (kwargs or {}).items()}
        if func is torch.Tensor.cuda:
            return args[0].to(_DEVICE)
        if func is torch.tensor and (device := kwargs.pop("device", None)):
            return func(*args, **kwargs).to(device)
        return func(*args, **kwargs)


def _apply_to_new_parameters(module, convert, recurse=True):
    """Torch would swap the tensors in place, which fake ones do not allow."""
    for child in module.children() if recurse else ():
        child._apply(convert)
    for name, old in module._parameters.items():
        if old is not None:
            module._parameters[name] = torch.nn.Parameter(convert(old.detach()), old.requires_grad)
    for name, old in module._buffers.items():
        if old is not None:
            module._buffers[name] = convert(old)
    return module


def install():
    _setup_privateuseone_for_python_backend("gpu")
    fake_tensor.CONSTANT_NUMEL_LIMIT = -1
    torch.nn.Module._apply = _apply_to_new_parameters
    fake_tensor.FakeTensorMode(allow_non_fake_inputs=True).__enter__()
    _CudaIsFake().__enter__()
    torch.cuda.is_available = lambda: True
    torch.cuda.synchronize = lambda device=None: None
