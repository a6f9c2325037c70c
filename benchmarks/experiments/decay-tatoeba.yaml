description: >
  A sample of 3,000 pairs of Tatoeba English to French, with varied pairs.
data: $GTRANS_RUNS/tatoeba-sample/data
updates: 1800
seeds: [1, 2]
valid_lines: 1000
test: none
checkpoint: last
translate: --no-checks --no-split-sentences --beam 4 --max-len-a 1.5 --max-len-b 10
flags: >
  --arch gtrans_v2_quick --source-fusion lexical --counted-embeddings --share-all-embeddings --dropout 0.2
  --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98) --weight-decay 0.1
  --max-tokens 1024 --lr 7.5e-3 --lr-scheduler timed --warmup-updates 150 --max-tokens-valid 4096
  --validate-interval 1000 --save-interval 1000
  --task augmented_translation --both-directions 0.7 --subword-sampling 0.08
systems:
  weight decay 0.1: ""
  weight decay 0.3: --weight-decay 0.3
