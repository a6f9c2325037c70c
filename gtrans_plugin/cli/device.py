"""Print the environment and the fairseq flags that suit this machine, as lines for bash's eval."""

import argparse
import shlex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Give your own flags for fairseq-train after --, so that they are not chosen again. It exports variables, and "
        "sets the arrays LAUNCH (what starts the training), TRAIN_FLAGS and DECODE_FLAGS."
    )


def run(args: argparse.Namespace) -> None:
    from ..device import Device

    device = Device.find(args.flags)
    arrays = {
        "LAUNCH": device.launcher(),
        "TRAIN_FLAGS": device.training_flags(args.flags),
        "DECODE_FLAGS": device.decoding_flags(),
    }
    print(f"DEVICE={shlex.quote(str(device))}")
    for name, value in device.environment().items():
        print(f"export {name}={shlex.quote(value)}")
    for name, words in arrays.items():
        print(f"{name}=({shlex.join(words)})")
