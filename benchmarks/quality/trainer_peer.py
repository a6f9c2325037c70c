"""transformers' own Seq2SeqTrainer against the clock, in a process of its own that never imports our package."""

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import transformers

from ..inputs import lines_of

PROMPT = "translate English to French: "
BATCH = 16  # sentences
WARMUP_SHARE = 0.05
SECONDS_TO_SAVE = 2


def encoded(tokenizer: Any, prefix: Path) -> list[dict[str, list[int]]]:
    sources, targets = (lines_of(prefix.with_suffix(f".{language}")) for language in ("en", "fr"))
    return [dict(tokenizer(PROMPT + one, text_target=other)) for one, other in zip(sources, targets, strict=True)]


def fine_tune(name: str, text: str, output: str, rate: float, bf16: bool, deadline: float) -> dict[str, float]:
    """Trains until `time.time()` reaches the deadline. The validation loss is taken after it."""
    import torch

    deadline -= SECONDS_TO_SAVE
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    train, valid = (encoded(tokenizer, Path(text, split)) for split in ("train", "valid"))
    began = time.time()

    def factor(_update: int) -> float:
        progress = (time.time() - began) / (deadline - began)
        return max(0, min(progress / WARMUP_SHARE, (1 - progress) / (1 - WARMUP_SHARE)))

    class ClockedTrainer(transformers.Seq2SeqTrainer):
        def create_scheduler(self, num_training_steps: int, optimizer: Any = None) -> Any:
            self.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer or self.optimizer, factor)
            return self.lr_scheduler

    class StopOnTime(transformers.TrainerCallback):
        def on_step_end(self, _args: Any, _state: Any, control: Any, **_others: Any) -> None:
            control.should_training_stop = time.time() >= deadline

    arguments = transformers.Seq2SeqTrainingArguments(
        output,
        learning_rate=rate,
        per_device_train_batch_size=BATCH,
        train_sampling_strategy="group_by_length",
        num_train_epochs=1000,
        bf16=bf16,
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        prediction_loss_only=True,
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    trainer = ClockedTrainer(model, arguments, collator, train, processing_class=tokenizer, callbacks=[StopOnTime()])
    trainer.train()
    trainer.save_model()
    loss = trainer.evaluate(valid)["eval_loss"] / math.log(2)
    return {"updates": trainer.state.global_step, "epochs": round(trainer.state.epoch, 2), "loss": round(loss, 4)}


if __name__ == "__main__":
    print(json.dumps(fine_tune(**json.loads(sys.argv[1]))))
