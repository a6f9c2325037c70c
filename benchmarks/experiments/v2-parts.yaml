description: >
  Upper Sorbian to German, on the 60,000 pairs without those that share a sentence with a held-out set, in 8,000
  subwords. Validation is on `devel`, and the test is `devel_test`. Every model has 4 + 4 layers of width 128, and
  trains for 2 minutes of one core under Muon, on batches of 1,024 tokens, with a rate that rises and then falls to 0 by
  the clock. That is under an epoch, so it shows which model learns faster, not which ends higher. Each rate is the best
  by validation loss, of 1e-2 and 2e-2; v2 and pre-LN also tried 5e-3, and the paper's form 2.5e-3 to 1e-2.
  The search has beam 5, without the checks.
data: $GTRANS_RUNS/sorbian/data
minutes: 2
seeds: [1, 2, 3]
settings: {lr: [1e-2, 2e-2]}
choose_by: loss
valid_lines: 100
checkpoint: last
translate: --no-checks --no-split-sentences --max-len-a 1.5 --max-len-b 10
flags: >
  --share-all-embeddings --dropout 0 --criterion fused_probability --label-smoothing 0.1 --optimizer muon
  --adam-betas (0.9,0.98) --weight-decay 0.1 --max-tokens 1024 --lr-scheduler timed --warmup-updates 60
  --max-tokens-valid 4096 --validate-interval 1000 --save-interval 1000
systems:
  GTrans v2: {flags: --arch gtrans_v2_tiny, settings: {lr: [5e-3, 1e-2, 2e-2]}}
  pre-LN: {flags: --arch admin_tiny --residual pre, settings: {lr: [5e-3, 1e-2, 2e-2]}}
  GTrans, the paper's form: {flags: --arch gtrans_tiny, settings: {lr: [2.5e-3, 5e-3, 1e-2]}}
  v2 without the encoder's sum: --arch gtrans_v2_tiny --encoder-group-type none
  v2 without the decoder's sum: --arch gtrans_v2_tiny --decoder-group-type none
  v2 with source fusion: --arch gtrans_v2_tiny --source-fusion lexical
  # No flag turns off a preset's switch, so these spell v2 out.
  v2 without the word shortcut: >
    --arch gtrans_tiny --residual pre --encoder-group-type channels --decoder-group-type channels
    --encoder-group-layers 1 --decoder-group-layers 1 --value-fusion --rotary-positions --swiglu --qk-norm
  v2 without value fusion: >
    --arch gtrans_tiny --residual pre --encoder-group-type channels --decoder-group-type channels
    --encoder-group-layers 1 --decoder-group-layers 1 --word-shortcut --rotary-positions --swiglu --qk-norm
  v2 without rotary positions: >
    --arch gtrans_tiny --residual pre --encoder-group-type channels --decoder-group-type channels
    --encoder-group-layers 1 --decoder-group-layers 1 --word-shortcut --value-fusion --swiglu --qk-norm
  v2 without SwiGLU: >
    --arch gtrans_tiny --residual pre --encoder-group-type channels --decoder-group-type channels
    --encoder-group-layers 1 --decoder-group-layers 1 --word-shortcut --value-fusion --rotary-positions --qk-norm
  v2 without normalised queries and keys: >
    --arch gtrans_tiny --residual pre --encoder-group-type channels --decoder-group-type channels
    --encoder-group-layers 1 --decoder-group-layers 1 --word-shortcut --value-fusion --rotary-positions --swiglu
