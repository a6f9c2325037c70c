description: >
  A sample of 3,000 pairs of Upper Sorbian to German in 4,000 subwords, with the smallest model of `gtrans train`. Each
  trains for 6.5 minutes on one core, with a rate that rises to 7e-3 and falls to 0.
data: $GTRANS_RUNS/sorbian-sample/data
minutes: 6.5
valid_lines: 1000
test: none
checkpoint: last
choose_by: chrF
translate: --no-checks --no-split-sentences --beam 4 --max-len-a 1.5 --max-len-b 10
flags: >
  --arch gtrans_v2_quick --source-fusion lexical --counted-embeddings --share-all-embeddings --dropout 0.2
  --criterion fused_probability --label-smoothing 0.1 --optimizer muon --adam-betas (0.9,0.98) --weight-decay 0.1
  --max-tokens 1024 --lr 7e-3 --lr-scheduler timed --warmup-updates 150 --max-tokens-valid 4096
  --validate-interval 1000 --save-interval 1000
systems:
  dropout alone: {flags: "", seeds: [1, 2]}
  R-Drop: --rdrop-alpha 3
  SimCut: --simcut-alpha 3
  subword sampling: --task augmented_translation --subword-sampling 0.25
  both directions: --task augmented_translation --both-directions 0.7
  both directions, sampling the source: >
    --task augmented_translation --both-directions 0.7 --subword-sampling 0.15 --sample-source-only
  both directions, sampling both sides:
    flags: --task augmented_translation --both-directions 0.7 --subword-sampling 0.08
    seeds: [1, 2]
