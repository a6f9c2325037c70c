# @package _group_
# fairseq-hydra-train --config-dir examples --config-name gtrans_tiny task.data=$PWD/data checkpoint.save_dir=$PWD/run
common:
  user_dir: gtrans_plugin
  log_format: simple
task:
  _name: translation
  data: ???
model:
  _name: gtrans_tiny  # any --arch; its flags follow, with _ for -
  share_all_embeddings: true
criterion:
  _name: fused_probability
  label_smoothing: 0.1
optimizer:
  _name: fused_adam
  adam_betas: [0.9, 0.98]
lr_scheduler:
  _name: inverse_sqrt
  warmup_updates: 300
optimization:
  lr: [3.0e-3]
  max_epoch: 4
dataset:
  max_tokens: 2048
