"""Check that an architecture, such as your own, does what training, searching and saving rely on."""

import argparse

from ..errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The model's flags follow --, as in `-- --arch gtrans_v2_tiny --residual mine`."
    parser.add_argument("--cpu", action="store_true", help="use the CPU, even if there is a GPU")


def run(args: argparse.Namespace) -> None:
    from ..contract.report import case_of, outcomes
    from ..device import torch_device

    failed = 0
    for promise, problem in outcomes(case_of(args.flags), torch_device(args.cpu)):
        print(f"FAILED  {promise}\n        {problem}" if problem else f"ok      {promise}", flush=True)
        failed += bool(problem)
    if failed:
        raise InputError(f"the model failed {failed} of the checks")
