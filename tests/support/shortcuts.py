"""Shortcuts through omegaconf 2.0, hydra and torch, for the tests' processes. They change no result.

Importing this file takes them, which must come before our package wraps the same functions.
Without them, a short fairseq command spends half of its time on its config.
`test_config_shortcuts.py` compares the two ways.
"""

import copy
import gc
import inspect
from functools import cache
from types import SimpleNamespace

import omegaconf
import torch
from fairseq.dataclass import utils as fairseq_utils  # first: under pytest, only this import repairs hydra
from hydra._internal import utils as hydra_utils
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, ListConfig, ValueNode

PLAIN = {bool, int, float, str, type(None)}
stock_compose = fairseq_utils.compose


def copy_node(node, memo):
    """omegaconf builds and validates each node of a copy, only to overwrite it, and copies the tree above it too."""
    twin, metadata = object.__new__(type(node)), object.__new__(type(vars(node)["_metadata"]))
    state, facts = vars(twin), vars(metadata)
    state.update(vars(node))
    facts.update(vars(state["_metadata"]))
    resolved = facts["resolver_cache"]
    facts.update(flags=facts["flags"].copy(), resolver_cache=copy.deepcopy(resolved) if resolved else resolved.copy())
    state["_metadata"] = metadata

    def copy_child(child):
        child = copy_node(child, memo)
        vars(child)["_parent"] = twin
        return child

    if isinstance(content := state.get("_content"), dict):
        state["_content"] = {key: copy_child(child) for key, child in content.items()}
    elif isinstance(content, list):
        state["_content"] = list(map(copy_child, content))
    elif type(state.get("_val")) not in PLAIN:
        state["_val"] = copy.deepcopy(state["_val"], memo)
    return twin


def read_setting(config, key, default_value, stock=DictConfig._get_impl):
    """A section or a value that has nothing to resolve needs none of omegaconf's checks."""
    content = vars(config)["_content"]
    if type(content) is dict and type(key) is str and key in content:
        state = vars(content[key])
        if type(state.get("_content")) in (dict, list):
            return content[key]
        value = state.get("_val")
        if type(value) in (bool, int, float) or (type(value) is str and "${" not in value and value != "???"):
            return value
    return stock(config, key, default_value)


@cache  # most overrides are the same in every command
def _parsed(text, rule, stock=OverridesParser.parse_rule):
    return stock(OverridesParser.create(), text, rule)


def parse_rule(_parser, text, rule):
    return copy.copy(_parsed(text, rule))


@cache
def _bare_config(name, strict):
    """fairseq replaces or deletes these two defaults. hydra can remove them only in this order."""
    return stock_compose(name, ["~lr_scheduler", "~criterion"], strict)


def compose(name, overrides, strict):
    """hydra builds fairseq's whole config and its own each time. Only the chosen task, model and so on differ."""
    loader, parsed = GlobalHydra.instance().config_loader(), OverridesParser.create().parse_overrides(overrides)
    if any(one.is_sweep_override() for one in parsed):  # a mistake, for hydra to name
        return stock_compose(name, overrides, strict)
    config, values = copy.deepcopy(_bare_config(name, strict)), []
    for one in parsed:
        if "." not in one.key_or_group and loader.repository.group_exists(one.key_or_group):
            config = loader._merge_config(config, one.key_or_group, one.value(), True, False, None)
        else:
            values.append(one)
    loader._apply_overrides_to_config(values, config)
    return config


def replacements():
    """Gives each shortcut as an owner, the name of its attribute, and the new value."""
    # torch formats the call stack each time that a seed is set, for an error that a device might raise later.
    for module in (torch.cuda, torch.xpu):
        yield module, "traceback", SimpleNamespace(format_stack=list)
    if not omegaconf.__version__.startswith("2.0."):
        return
    for kind in (DictConfig, ListConfig, *ValueNode.__subclasses__()):
        yield kind, "__deepcopy__", copy_node
    yield DictConfig, "_get_impl", read_setting
    yield OverridesParser, "parse_rule", parse_rule
    yield fairseq_utils, "compose", compose
    # hydra wants one caller's file, and reads the source of every frame.
    yield hydra_utils, "inspect", SimpleNamespace(**vars(inspect) | {"stack": lambda: _callers(inspect.currentframe())})


def _callers(frame):
    frames = []
    while frame := frame.f_back:
        frames.append(inspect.FrameInfo(frame, frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name, [], 0))
    return frames


LONG_WAYS = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements()]
for shortcut in replacements():
    setattr(*shortcut)
gc.set_threshold(50_000)  # the default would have it collect for a sixth of the time
