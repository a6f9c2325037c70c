"""The names of the metrics. They stand apart from `scores.py`, so that a parser needs no sacreBLEU."""

METRICS = ("BLEU", "chrF", "chrF++", "TER")
USUAL_METRICS = METRICS[:2]  # TER is slow to compute
