description: >
  All of Multi30k German to English, with varied pairs, for about 25 epochs.
data: $GTRANS_RUNS/multi30k-8000/data
updates: 3300
seeds: [1]
valid_lines: 1000
test: none
checkpoint: last
translate: --no-checks --no-split-sentences --beam 4 --max-len-a 1.5 --max-len-b 10
flags: >
  --arch gtrans_v2_quick --source-fusion lexical --counted-embeddings --share-all-embeddings --dropout 0.2
  --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98) --weight-decay 0.1
  --max-tokens 4096 --lr 5.5e-3 --lr-scheduler timed --warmup-updates 200 --max-tokens-valid 4096
  --validate-interval 1000 --save-interval 1000
  --task augmented_translation --both-directions 0.7 --subword-sampling 0.08
systems:
  weight decay 0.1: ""
  weight decay 0.22: --weight-decay 0.22
