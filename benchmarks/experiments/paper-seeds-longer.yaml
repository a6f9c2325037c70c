description: >
  The paper's form at 4 + 4 layers on Multi30k de-en, test 2016, for 1,000 updates of 2,048 tokens under Muon, with a
  rate that rises to 5e-3 over 300 updates and falls to 0.
data: $GTRANS_RUNS/multi30k/data
updates: 1000
seeds: [1, 2, 3]
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98)
  --weight-decay 0.1 --max-tokens 2048 --lr-scheduler polynomial_decay --lr 5e-3 --warmup-updates 300 --fp32
systems:
  post-LN: --arch admin_tiny --residual post
  encoder fusion alone: --arch gtrans_tiny --decoder-group-type none
  GTrans: --arch gtrans_tiny
