description: >
  Global Voices English to Catalan in 8,000 subwords, with the same model, time and rate.
data: $GTRANS_RUNS/globalvoices-8000/data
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
