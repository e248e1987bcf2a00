"""Computes ROUGE with rouge-score and word stems with NLTK: oracle.py < JSON > JSON"""

import json
import sys

from nltk.stem.porter import PorterStemmer
from rouge_score.rouge_scorer import RougeScorer


def rouge(question):
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL", "rougeLsum"], use_stemmer=True)
    scores = [scorer.score(reference, prediction).values() for prediction, reference in question["pairs"]]
    return {
        "scores": [[score.fmeasure for score in each] for each in scores],
        "stems": list(map(PorterStemmer().stem, question["words"])),
    }


if __name__ == "__main__":
    json.dump(rouge(json.load(sys.stdin)), sys.stdout)
