description: >
  Multi30k de-en, test 2016, at 12 + 12 layers of width 64/128 in fp32. Every model has rotary positions, SwiGLU and
  normalised queries and keys. They train under Muon, on batches of 2,048 tokens, with a rate that rises for 200 updates
  and falls to 0. Each model has its best rate by validation BLEU.
data: $GTRANS_RUNS/multi30k/data
updates: 500
seeds: [1, 2, 3]
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98)
  --weight-decay 0.1 --max-tokens 2048 --lr-scheduler polynomial_decay --warmup-updates 200 --rotary-positions --swiglu
  --qk-norm --validate-interval 1000 --save-interval 1000 --encoder-layers 12 --decoder-layers 12 --encoder-embed-dim 64
  --encoder-ffn-embed-dim 128 --fp32
systems:
  GTrans v2: {flags: --arch gtrans_v2_tiny, settings: {lr: [2e-2, 4e-2]}}
  post-LN: {flags: --arch admin_tiny --residual post, settings: {lr: 2e-3}, seeds: 1}
  pre-LN: {flags: --arch admin_tiny --residual pre, settings: {lr: [1e-2, 2e-2, 4e-2]}}
  Admin: {flags: --arch admin_tiny --admin-init analytic, settings: {lr: 1e-2}, seeds: 1}
