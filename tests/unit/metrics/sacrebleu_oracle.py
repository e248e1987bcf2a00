"""Scores corpora of [translation, reference] pairs with sacreBLEU: sacrebleu_oracle.py < JSON > JSON"""

import json
import sys

from sacrebleu.metrics import BLEU, CHRF


def scores(pairs):
    translations, references = zip(*pairs, strict=True)
    return [metric.corpus_score(translations, [references]).score for metric in (BLEU(), CHRF())]


if __name__ == "__main__":
    json.dump([scores(pairs) for pairs in json.load(sys.stdin)], sys.stdout)
