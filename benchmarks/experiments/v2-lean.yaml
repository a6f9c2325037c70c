description: >
  The same Sorbian data, with 4 + 2 layers of width 128 and source fusion.
  Each trains for 1,200 updates of 1,024 tokens, about one epoch, with a rate that rises to 1e-2 and falls to 0. The
  runs shared their cores with other work, so their seconds are no comparison.
data: $GTRANS_RUNS/sorbian/data
updates: 1200
seeds: [1, 2]
valid_lines: 500
checkpoint: last
translate: --no-checks --no-split-sentences --max-len-a 1.5 --max-len-b 10
flags: >
  --arch gtrans_tiny --decoder-layers 2 --source-fusion lexical --residual pre --rotary-positions --value-fusion
  --share-all-embeddings --dropout 0 --criterion fused_probability --label-smoothing 0.1 --optimizer muon
  --adam-betas (0.9,0.98) --weight-decay 0.1 --max-tokens 1024 --lr 1e-2 --lr-scheduler polynomial_decay
  --warmup-updates 150 --max-tokens-valid 4096 --validate-interval 1000 --save-interval 1000
systems:
  every part: >
    --encoder-group-type channels --decoder-group-type channels --encoder-group-layers 1 --decoder-group-layers 1
    --word-shortcut --swiglu --qk-norm
  without SwiGLU and normalised queries and keys: >
    --encoder-group-type channels --decoder-group-type channels --encoder-group-layers 1 --decoder-group-layers 1
    --word-shortcut
  also without the sums and the word shortcut: --encoder-group-type none --decoder-group-type none
