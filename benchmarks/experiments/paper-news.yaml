description: >
  Global Voices English to Catalan (Softcatalà, CC BY). The models have 4 + 4 plain layers and train on about 19,000
  pairs for 5,300 updates, with one seed.
data: $GTRANS_RUNS/globalvoices/data
updates: 5300
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98)
  --weight-decay 0.1 --max-tokens 2048 --lr-scheduler polynomial_decay --lr 3e-3 --warmup-updates 400 --dropout 0.05
  --fp32
systems:
  post-LN: --arch admin_tiny --residual post
  GTrans: --arch gtrans_tiny
