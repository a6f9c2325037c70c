"""What the tests of the exports share: `gtrans` in this process, and two small models of fairseq's own."""

import pytest

from gtrans_plugin.cli import main

from .commands import SMALL, train, words

STOCK = f"--arch transformer {SMALL} --encoder-attention-heads 2 --decoder-attention-heads 2"
STOCK_FORMS = {
    "post": "--store-ema --ema-decay 0.9",
    "pre": """--encoder-normalize-before --decoder-normalize-before --decoder-learned-pos --activation-fn gelu
        --layernorm-embedding""",
}


def gtrans(*parts):
    main(words(*parts))


def refusal(*parts):
    with pytest.raises(SystemExit) as end:
        gtrans(*parts)
    return end.value.code


def stock_checkpoint(once, data, form):
    folder = once(f"stock-{form}", lambda folder: train(data, folder, STOCK, STOCK_FORMS[form], "--max-update 60"))
    return folder / "checkpoint_last.pt"
