"""Where built-in kernels are computed: this process's core, PyTorch or Dask. Internal."""

import importlib.util

from softhull.engine.devices.base import CPU, Device


def device_for(name: object, cache_size: float) -> Device:
    """For an estimator's `device` and `cache_size` arguments."""
    if name == "cpu":
        return CPU
    if not isinstance(name, str) and type(name).__module__ != "torch":
        raise ValueError(f"device must be a string or a torch.device, not {name!r}.")
    package = "distributed" if name == "dask" else "torch"
    extra = "dask" if name == "dask" else "gpu"
    if not importlib.util.find_spec(package):
        raise ImportError(
            f"device={name!r} needs the package {package}: pip install 'softhull[{extra}]'. "
            "The devices are 'cpu', 'dask' and PyTorch's, such as 'cuda'."
        )
    if name == "dask":
        from softhull.engine.devices.on_dask import DaskDevice

        return DaskDevice()
    from softhull.engine.devices.on_torch import TorchDevice

    return TorchDevice(name, cache_size * 2**20)
