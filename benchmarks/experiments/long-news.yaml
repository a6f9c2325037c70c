description: >
  All of Global Voices English to Catalan, for 18 minutes on one core, which are about 9 epochs.
data: $GTRANS_RUNS/globalvoices-8000/data
minutes: 18
seeds: [1]
test: none
checkpoint: last
valid_lines: 1000
translate: --no-checks --no-split-sentences --beam 4 --max-len-a 1.5 --max-len-b 10
flags: >
  --arch gtrans_v2_quick --source-fusion lexical --counted-embeddings --share-all-embeddings --dropout 0.2
  --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98) --weight-decay 0.1
  --max-tokens 2048 --lr 5e-3 --lr-scheduler timed --warmup-updates 200 --max-tokens-valid 4096
  --validate-interval 1000 --save-interval 1000
systems:
  the plan: ""
  twice the rate: --lr 1e-2
  dropout 0.1: --dropout 0.1
  twice the width: --encoder-embed-dim 256 --encoder-ffn-embed-dim 512 --lr 5e-3
