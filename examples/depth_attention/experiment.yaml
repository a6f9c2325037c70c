# DATA=data gtrans experiment examples/depth_attention/experiment.yaml --user-dir examples/depth_attention
data: $DATA
minutes: 3
seeds: [1, 2, 3]
settings: {lr: [1e-2, 2e-2]}
checkpoint: last
flags: >
  --arch gtrans_v2_tiny --share-all-embeddings --dropout 0 --criterion fused_probability --label-smoothing 0.1
  --optimizer muon --lr-scheduler timed --warmup-updates 80 --max-tokens 1024
systems:
  GTrans v2: ""
  depth attention: --encoder-group-type depth_attention
