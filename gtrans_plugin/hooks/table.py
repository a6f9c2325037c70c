"""Every function of fairseq's that `--user-dir` adds to, in the order of a run."""

from ..compat.patching import Wrapper
from . import batch_parts, command_line, compiling, decoding, loading, restarts, save_dir, scoring, training, tuning

HOOKS: list[Wrapper] = [
    # Starting
    ("fairseq.options", "parse_args_and_arch", command_line.parse),
    ("fairseq.tasks", "FairseqTask.build_model", command_line.complete_hydra_model),
    # Loading
    ("fairseq.checkpoint_utils", "load_checkpoint_to_cpu", loading.check_file),
    ("fairseq.checkpoint_utils", "load_model_ensemble_and_task", loading.load_each_model),
    ("fairseq.models", "BaseFairseqModel.load_state_dict", loading.name_misfit),
    ("fairseq.models", "BaseFairseqModel.load_state_dict", tuning.load_into_adapters),
    # Training
    ("fairseq.checkpoint_utils", "verify_checkpoint_directory", save_dir.check_folder),
    ("fairseq.trainer", "Trainer.__init__", tuning.restrict_model),
    ("fairseq.trainer", "Trainer.__init__", training.make_trainer),
    ("fairseq.trainer", "Trainer.__init__", compiling.compile_layers),
    ("fairseq.trainer", "Trainer.load_checkpoint", tuning.start_tuning),
    ("fairseq.trainer", "Trainer.load_checkpoint", training.start_run),
    ("fairseq.trainer", "Trainer._build_optimizer", training.build_optimizer),
    ("fairseq.trainer", "Trainer.train_step", training.update),
    ("fairseq.trainer", "Trainer.train_step", tuning.update_tables),
    ("fairseq.tasks", "FairseqTask.train_step", batch_parts.train_in_parts),
    ("fairseq.tasks.translation", "TranslationTask._inference_with_bleu", scoring.validation_bleu),
    # Saving
    ("fairseq.checkpoint_utils", "save_checkpoint", save_dir.mark_first_save),
    ("fairseq.trainer", "Trainer.state_dict", restarts.add_state),
    ("fairseq.trainer", "Trainer.state_dict", tuning.add_frozen_weights),
    ("fairseq.trainer", "Trainer.state_dict", training.record_plain_task),
    ("fairseq.trainer", "Trainer.state_dict", training.record_defaults),
    # Decoding
    ("fairseq_cli.generate", "_main", decoding.guard_generate),
    ("fairseq_cli.interactive", "main", decoding.guard_interactive),
    ("fairseq.tasks", "FairseqTask.build_generator", decoding.build_generator),
    ("fairseq.scoring", "build_scorer", decoding.build_scorer),
]
