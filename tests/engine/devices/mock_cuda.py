"""CUDA's placement rules on CPU tensors, with counts of what would wait for the device."""

import threading
from collections import Counter

import torch

WAITING = {"item", "tolist", "nonzero", "unique", "repeat_interleave", "masked_select"}
WAITING |= {"__bool__", "__int__", "__float__", "__index__", "cpu"}


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(part)


def install(monkeypatch):
    """Returns the counts, and each thread's current device, whose `index` starts at 0."""
    counts, current = Counter(), threading.local()

    class OnDevice(torch.Tensor):
        index = None

        @property
        def device(self):
            return torch.device("cuda", self.index)

        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            name, given = function.__name__, list(tensors_in([args, kwargs or {}]))
            with torch._C.DisableTorchFunctionSubclass():
                places = {getattr(t, "index", None) for t in given}
                assert len(places) == 1 and name != "numpy", f"{name} mixes the devices {places}"
                out = function(*args, **kwargs or {})
                masked = name.endswith("item__") and any(
                    t.dtype == torch.bool for t in tensors_in(args[1])
                )
                counts["waits"] += name in WAITING or masked
                if name == "cpu":
                    counts["bytes back"] += out.nbytes
                    return out.as_subclass(torch.Tensor).clone()
                for made in tensors_in(out):
                    mark(made, *places)
                return out

    def mark(tensor, index):
        tensor.__class__, tensor.index = OnDevice, index
        counts["largest"] = max(counts["largest"], tensor.untyped_storage().nbytes())
        counts[f"on {index}"] += 1
        return tensor

    def placing(make):
        def made(*args, device=None, **options):
            if device is None or (device := torch.device(device)).type != "cuda":
                return make(*args, device=device, **options)
            out = make(*args, **options)
            if make.__name__ == "tensor":  # A copy from pageable memory waits too.
                counts.update({"waits": 1, "bytes out": out.nbytes})
            with torch._C.DisableTorchFunctionSubclass():
                return mark(
                    out, getattr(current, "index", 0) if device.index is None else device.index
                )

        return made

    for name in "tensor", "ones", "zeros", "arange":
        monkeypatch.setattr(torch, name, placing(getattr(torch, name)))
    return counts, current
