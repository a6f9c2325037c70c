description: >
  Multi30k de-en with 4,000 subwords and the plain layers, for 500 updates of 2,048 tokens under Muon, with a rate that
  rises to 5e-3 over 100 updates and falls to 0. That is under two epochs, so it shows which model learns faster, not
  which ends higher. No model was tuned. BLEU and chrF are on test 2016, with beam 5. The width is 128/256, and GTrans
  has groups of 2.
data: $GTRANS_RUNS/multi30k/data
updates: 500
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98)
  --weight-decay 0.1 --max-tokens 2048 --lr-scheduler polynomial_decay --lr 5e-3 --warmup-updates 100 --fp32
systems:
  post-LN: --arch admin_tiny --residual post
  pre-LN: --arch admin_tiny --residual pre
  Admin: --arch admin_tiny --admin-init profile
  GTrans: --arch gtrans_tiny
  # The weighted loss is the same under both mixes, so one training serves.
  GTrans, logit mix:
    flags: --arch gtrans_tiny
    translate: [--model-overrides, "{'group_mix': 'logit'}"]
  GTrans with Admin: --arch gtrans_tiny --residual admin
