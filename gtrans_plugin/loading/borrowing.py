"""Builds a model around weights that are in memory already, with no second copy and no random start."""

from typing import Any

from torch import nn
from torch.overrides import TorchFunctionMode

RANDOM_STARTS = ("uniform_", "normal_", "kaiming_uniform_")


class BorrowedWeights(TorchFunctionMode):
    """Within it, a new parameter stays unwritten, which takes no memory, and loading makes it the given tensor itself.

    So every parameter must be loaded before the model is used.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", None)
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter):
            if name in RANDOM_STARTS:
                return target
            if name == "copy_" and (args[1].shape, args[1].dtype) == (target.shape, target.dtype):
                target.data = args[1].detach()
                return target
        return func(*args, **kwargs)
