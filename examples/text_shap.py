"""Explain DistilBERT's sentiment through shap: "not bad" is worth more than its two words.

Needs torch and transformers, and downloads the model once. Writes to the current folder.
"""

from pathlib import Path

import shap
from transformers import pipeline

import gemfix_plugins as gf

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = ["The film is not bad at all", "A dull plot, but the acting is superb"]

classifier = pipeline("text-classification", MODEL)
explainer = shap.Explainer(classifier, algorithm="gemfix", link=shap.links.logit)
explanation = explainer(TEXTS, outputs="POSITIVE")

for text, one in zip(TEXTS, explanation, strict=True):
    print(text, one.interactions.to_frame().head(5), sep="\n")

gf.plots.text(explanation[0], max_display=3).figure.savefig("text_shap.png", dpi=150)
Path("text_shap.html").write_text(shap.plots.text(explanation, display=False), encoding="utf-8")
