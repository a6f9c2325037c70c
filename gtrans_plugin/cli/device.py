"""Print the environment and the fairseq flags that suit this machine, as lines for bash's eval."""

import argparse
import shlex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Give your own flags for fairseq-train after --, so that they are not chosen again. It exports variables, and "
        "sets the arrays LAUNCH (what starts the training), TRAIN_FLAGS, DECODE_FLAGS and GIVEN_FLAGS (your own, "
        "without --fp32, which asks for full precision)."
    )


def run(args: argparse.Namespace) -> None:
    from ..device import Device, fairseq_flags

    device = Device.find(args.flags)
    arrays = {
        "LAUNCH": device.launcher(),
        "TRAIN_FLAGS": device.training_flags(args.flags),
        "DECODE_FLAGS": device.decoding_flags(),
        "GIVEN_FLAGS": fairseq_flags(args.flags),
    }
    print(f"DEVICE={shlex.quote(str(device))}")
    for name, value in device.environment().items():
        print(f"export {name}={shlex.quote(value)}")
    for name, words in arrays.items():
        print(f"{name}=({shlex.join(words)})")
