description: >
  The paper's form at 12 + 12 layers of width 64/128 on Multi30k de-en, with the same size of group in both stacks, at a
  rate of 5e-3, with one seed. Every model has rotary positions, SwiGLU and normalised queries and keys. They train
  under Muon, on batches of 2,048 tokens, with a rate that rises for 200 updates and falls to 0.
data: $GTRANS_RUNS/multi30k/data
updates: 500
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98)
  --weight-decay 0.1 --max-tokens 2048 --lr-scheduler polynomial_decay --warmup-updates 200 --rotary-positions --swiglu
  --qk-norm --validate-interval 1000 --save-interval 1000 --encoder-layers 12 --decoder-layers 12 --encoder-embed-dim 64
  --encoder-ffn-embed-dim 128 --fp32 --lr 5e-3 --arch gtrans_tiny
systems:
  groups of 1: --encoder-group-layers 1 --decoder-group-layers 1
  groups of 2: --encoder-group-layers 2 --decoder-group-layers 2
  groups of 3: --encoder-group-layers 3 --decoder-group-layers 3
  groups of 6: --encoder-group-layers 6 --decoder-group-layers 6
  groups of 12: --encoder-group-layers 12 --decoder-group-layers 12
