description: >
  All of Multi30k German to English, for 18 minutes on one core, which are about 19 epochs.
data: $GTRANS_RUNS/multi30k-8000/data
minutes: 18
seeds: [1]
test: none
checkpoint: last
valid_lines: 1000
translate: --no-checks --no-split-sentences --beam 4 --max-len-a 1.5 --max-len-b 10
flags: >
  --arch gtrans_v2_quick --source-fusion lexical --counted-embeddings --share-all-embeddings --dropout 0.2
  --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98) --weight-decay 0.1
  --max-tokens 4096 --lr 7e-3 --lr-scheduler timed --warmup-updates 200 --max-tokens-valid 4096
  --validate-interval 1000 --save-interval 1000
systems:
  the plan: ""
  twice the rate: --lr 1.4e-2
  dropout 0.1: --dropout 0.1
