description: >
  All of Upper Sorbian to German, for 2.5 minutes on one core. The plan has 16,000 subwords. Losses of two vocabularies
  cannot be compared.
minutes: 2.5
seeds: [1, 2]
valid_lines: 500
test: none
checkpoint: last
translate: --no-checks --no-split-sentences --beam 4 --max-len-a 1.5 --max-len-b 10
flags: >
  --arch gtrans_v2_quick --source-fusion lexical --counted-embeddings --share-all-embeddings --dropout 0
  --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98) --weight-decay 0.1
  --max-tokens 2048 --lr 1.4e-2 --lr-scheduler timed --warmup-updates 60 --max-tokens-valid 4096
  --validate-interval 1000 --save-interval 1000
data: $GTRANS_RUNS/sorbian-16000/data
systems:
  the plan: ""
  half the subwords: {data: $GTRANS_RUNS/sorbian/data}
  half the rate: --lr 7e-3
  dropout 0.1: --dropout 0.1
