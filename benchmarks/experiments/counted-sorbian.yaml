description: >
  Upper Sorbian to German in 8,000 subwords, with the smallest model of `gtrans train`. Each trains for 2.5 minutes on
  one core, which include the counting, with a rate that rises to 1e-2 and falls to 0.
data: $GTRANS_RUNS/sorbian/data
minutes: 2.5
seeds: [1, 2]
valid_lines: 500
test: none
checkpoint: last
translate: --no-checks --no-split-sentences --max-len-a 1.5 --max-len-b 10
flags: >
  --arch gtrans_v2_quick --source-fusion lexical --share-all-embeddings --dropout 0 --criterion fused_probability
  --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98) --weight-decay 0.1 --max-tokens 1024 --lr 1e-2
  --lr-scheduler timed --warmup-updates 80 --max-tokens-valid 4096 --validate-interval 1000 --save-interval 1000
systems:
  random embeddings: ""
  counted embeddings: --counted-embeddings
