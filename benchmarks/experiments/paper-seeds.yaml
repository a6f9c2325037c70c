description: >
  Multi30k de-en with 4,000 subwords and the plain layers, for 500 updates of 2,048 tokens under Muon, with a rate that
  rises to 5e-3 over 100 updates and falls to 0. That is under two epochs, so it shows which model learns faster, not
  which ends higher. No model was tuned. BLEU and chrF are on test 2016, with beam 5. The second row is the paper's
  variant with the best validation BLEU.
data: $GTRANS_RUNS/multi30k/data
updates: 500
seeds: [1, 2, 3]
checkpoint: last
translate: --no-checks --no-split-sentences
flags: >
  --share-all-embeddings --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98)
  --weight-decay 0.1 --max-tokens 2048 --lr-scheduler polynomial_decay --lr 5e-3 --warmup-updates 100 --fp32
systems:
  post-LN: --arch admin_tiny --residual post
  GTrans:
    flags: --arch gtrans_tiny
    settings:
      flags:
        - ""
        - --residual admin
        - --encoder-group-type none
        - --decoder-group-type none
        - --encoder-group-type dense
        - --decoder-group-type sparse
        - --group-loss mixture
