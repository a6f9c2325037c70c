"""The one rule for fast paths: a shortcut may pass over a module only if the module is unaltered.

A shortcut is written to compute what our own classes, torch's and fairseq's do. Another plugin alters one of those
when it overrides a method, patches one, or hooks into it. A subclass that only builds differently alters nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from inspect import getattr_static, getsource
from types import FunctionType
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as every_module

KNOWN_PACKAGES = (f"{__name__.partition('.')[0]}.", "gtrans_startup.", "torch.", "fairseq.")
HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
# No prediction comes from these. fairseq itself patches `train` on a model that decodes.
HARMLESS = {"__init__", "train", "reset_parameters", "extra_repr", "load_state_dict", "set_num_updates"}


def altered_methods(module: nn.Module) -> set[str]:
    """Names the methods in which `module` runs another plugin's code. A hook counts as `forward`."""
    kind: Any = type(module)
    names = vars(module).keys() & _methods(known_class(kind)) | _overridden(kind)
    return names | {"forward"} if is_hooked(module) or not _is_known_function(kind.forward) else names


def is_unaltered(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Tells whether `module` runs the code of exactly this class, and nothing else."""
    if torch.compiler.is_compiling():  # only unaltered layers are compiled, and a compiler cannot trace the rest
        return type(module) is kind
    return type(module) is kind and not altered_methods(module)


def altered_parts(model: nn.Module) -> dict[str, nn.Module]:
    """Gives the altered modules in `model` by their names. Its own name is empty."""
    return {name: part for name, part in model.named_modules() if altered_methods(part)}


def is_wholly_unaltered(module: nn.Module) -> bool:
    """Tells whether `module` and all within it are unaltered."""
    return not any(map(altered_methods, module.modules()))


@cache
def known_class(kind: Any) -> Any:
    """Gives the nearest class of ours, torch's or fairseq's that `kind` is or derives from."""
    return next(base for base in kind.__mro__ if is_known(base) and issubclass(base, nn.Module))


@contextmanager
def without_alterations(module: nn.Module) -> Iterator[None]:
    """Makes `module` its known class for a while, with no hooks and no patches. Its parts stay as they are."""
    kind: Any = type(module)
    state = vars(module)
    taken = {name: state.pop(name) for name in (*HOOKS, *_methods(known_class(kind)).intersection(state))}
    state.update({name: {} for name in HOOKS})
    module.__class__ = known_class(kind)
    try:
        yield
    finally:
        module.__class__ = kind
        state.update(taken)


def is_known(code: object) -> bool:
    """Tells whether a class is ours, torch's or fairseq's."""
    return code is object or f"{code.__module__}.".startswith(KNOWN_PACKAGES)


def owner_of(kind: type, name: str) -> type:
    """Gives the class whose own method of this name `kind` runs."""
    return next(base for base in kind.__mro__ if name in vars(base))


@cache
def _is_known_function(function: Any) -> bool:
    """`functools.wraps` gives a patch the module of what it replaces, but not the globals."""
    home = getattr(function, "__globals__", {}).get("__name__")
    return f"{home}.".startswith(KNOWN_PACKAGES) and is_known(function)


@cache
def _overridden(kind: Any) -> frozenset[str]:
    """Names the methods that a subclass overrides, or that were patched on a class before its first use."""
    found = {name: getattr_static(kind, name) for name in _methods(known_class(kind))}
    inherited = {name for name in found if is_known(owner_of(kind, name))}
    patched = {name for name, one in found.items() if type(one) is FunctionType and not _is_known_function(one)}
    replaced = {name for name in patched - {"forward"} if _is_written_in(known_class(kind), name)}
    return frozenset((found.keys() - inherited) | replaced)


def _is_written_in(kind: type[nn.Module], name: str) -> bool:
    """Tells a replaced method from a new one, which no known code calls. transformers adds one to every module."""
    owners = [base for base in kind.__mro__ if name in vars(base)]
    return len(owners) > 1 or name in getsource(owners[0])


@cache
def _methods(kind: type[nn.Module]) -> frozenset[str]:
    """Names what an instance computes with. Class methods and static methods only build one."""
    names = {name for name in dir(kind) if isinstance(getattr_static(kind, name, None), FunctionType | property)}
    return frozenset(names - HARMLESS)


def is_hooked(module: nn.Module) -> bool:
    """Tells whether a hook of its own, or one for every module, runs when `module` is called."""
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or every_module._global_forward_pre_hooks
        or every_module._global_forward_hooks
        or every_module._global_backward_pre_hooks
        or every_module._global_backward_hooks
    )
