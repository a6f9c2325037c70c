# DATA=data gtrans experiment examples/depth_attention/experiment.yaml --user-dir examples/depth_attention
data: $DATA
updates: 400
seeds: [1, 2, 3]
settings: {lr: [1e-2, 2e-2]}
valid_lines: 200
checkpoint: last
translate: --no-checks
flags: >
  --arch gtrans_v2_tiny --decoder-layers 2 --source-fusion lexical --share-all-embeddings --dropout 0
  --criterion fused_probability --label-smoothing 0.1 --optimizer muon --lr-scheduler polynomial_decay
  --warmup-updates 50 --max-tokens 1024
systems:
  GTrans v2: ""
  depth attention: --encoder-group-type depth_attention
