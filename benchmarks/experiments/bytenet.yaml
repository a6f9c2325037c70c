description: >
  Each model trains on the characters of Multi30k de-en for 4 minutes of one core, about one epoch, with d = 64, 10
  blocks or 2 LSTM layers a side, and the same untuned settings. A token is a character. Recall is the percentage of a
  validation reference's words, of four letters or more, that the translation has, for each third of the reference.
data: $GTRANS_RUNS/bytenet-characters/data
minutes: 4
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --arch bytenet_tiny --inner-dim 64 --unfold-a 1 --unfold-b 15 --dropout 0 --criterion fused_probability
  --optimizer muon --adam-betas (0.9,0.98) --weight-decay 0.02 --max-tokens 2048 --lr-scheduler timed --lr 1e-2
  --warmup-updates 50 --validate-interval 1000 --save-interval 1000 --fp32
systems:
  the paper's form: --encoder-layers 10 --decoder-layers 10 --max-dilation 16
  with `--column-step 1.15`: --encoder-layers 10 --decoder-layers 10 --max-dilation 16 --column-step 1.15
  and `--max-dilation 64`: --encoder-layers 10 --decoder-layers 10 --column-step 1.15 --max-dilation 64
  and `--embed-ngrams 5`: >
    --encoder-layers 10 --decoder-layers 10 --column-step 1.15 --max-dilation 64 --embed-ngrams 5
  n-grams, with `--recurrent decoder`: >
    --encoder-layers 10 --column-step 1.15 --max-dilation 64 --embed-ngrams 5 --recurrent decoder
  n-grams, with `--recurrent both`: --column-step 1.15 --embed-ngrams 5 --recurrent both
