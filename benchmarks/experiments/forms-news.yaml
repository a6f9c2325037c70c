description: >
  Global Voices English to Catalan (Softcatalà, CC BY), at 4 + 4 layers in fp32, with one seed. The budget is under two
  epochs, so it shows which model learns faster, not which ends higher. Every model has rotary positions, SwiGLU and
  normalised queries and keys. They train under Muon, on batches of 2,048 tokens, with a rate that rises for 200 updates
  and falls to 0.
data: $GTRANS_RUNS/globalvoices/data
updates: 1000
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98)
  --weight-decay 0.1 --max-tokens 2048 --lr-scheduler polynomial_decay --warmup-updates 200 --rotary-positions --swiglu
  --qk-norm --validate-interval 1000 --save-interval 1000 --fp32
systems:
  pre-LN: {flags: --arch admin_tiny --residual pre, settings: {lr: [5e-3, 1e-2, 2e-2]}}
  GTrans v2: {flags: --arch gtrans_v2_tiny, settings: {lr: 2e-2}}
