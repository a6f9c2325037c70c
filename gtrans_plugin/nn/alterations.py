"""Another plugin may replace a module or hook into it. A shortcut that does not call a module asks here first."""

from torch import nn
from torch.nn.modules import module as every_module


def is_unaltered(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Tells whether calling `module` runs the `forward` of exactly this class, and nothing else."""
    return type(module) is kind and not (
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or "forward" in module.__dict__
        or every_module._global_forward_pre_hooks
        or every_module._global_forward_hooks
        or every_module._global_backward_pre_hooks
        or every_module._global_backward_hooks
    )


def is_wholly_unaltered(module: nn.Module) -> bool:
    """Tells whether `module` and all within it are linear layers or of this folder's classes, and unaltered."""
    return all(
        is_unaltered(part, type(part) if type(part).__module__.startswith(f"{__package__}.") else nn.Linear)
        for part in module.modules()
    )
