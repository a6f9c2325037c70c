description: >
  Multi30k de-en with 4,000 subwords and the plain layers, for 500 updates of 2,048 tokens under Muon, with a rate that
  rises to 5e-3 over 100 updates and falls to 0. That is under two epochs, so it shows which model learns faster, not
  which ends higher. No model was tuned. BLEU and chrF are on test 2016, with beam 5. There are 12 + 12 layers of width
  64/128, and GTrans has groups of 6. The longer runs warm up for 300 updates.
data: $GTRANS_RUNS/multi30k/data
updates: 500
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98)
  --weight-decay 0.1 --max-tokens 2048 --lr-scheduler polynomial_decay --lr 5e-3 --warmup-updates 100 --fp32
  --encoder-layers 12 --decoder-layers 12 --encoder-embed-dim 64 --encoder-ffn-embed-dim 128
systems:
  post-LN, 500 updates: --arch admin_tiny --residual post
  pre-LN, 500 updates: --arch admin_tiny --residual pre
  Admin, 500 updates: --arch admin_tiny --admin-init profile
  GTrans, 500 updates: --arch gtrans_tiny --encoder-group-layers 6 --decoder-group-layers 6
  post-LN, 1,000 updates:
    flags: --arch admin_tiny --residual post --warmup-updates 300
    updates: 1000
  pre-LN, 1,000 updates:
    flags: --arch admin_tiny --residual pre --warmup-updates 300
    updates: 1000
  Admin, 1,000 updates:
    flags: --arch admin_tiny --admin-init profile --warmup-updates 300
    updates: 1000
  GTrans, 1,000 updates:
    flags: --arch gtrans_tiny --encoder-group-layers 6 --decoder-group-layers 6 --warmup-updates 300
    updates: 1000
