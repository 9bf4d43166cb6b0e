"""Explain a sentiment model through lime, and see "not bad" as an interaction.

Needs the ``lime`` extra, torch and transformers. Writes text_lime.png and
text_lime.html to the current folder.
"""

import torch
from lime.lime_text import LimeTextExplainer
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import gemfix_lime
import gemfix_plugins as gf

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXT = "The film is not bad at all."

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForSequenceClassification.from_pretrained(MODEL).eval()


@torch.no_grad()
def predict_proba(texts):
    return model(**tokenizer(texts, padding=True, return_tensors="pt")).logits.softmax(1).numpy()


lime_explainer = LimeTextExplainer(
    class_names=["negative", "positive"], bow=False, mask_string=tokenizer.mask_token
)
explainer = gemfix_lime.Explainer(lime_explainer, algorithm="gemfix")
exp = explainer.explain_instance(TEXT, predict_proba)

print(exp.as_list()[:5])
print(exp.interactions[1].to_frame().head())
exp.save_to_file("text_lime.html")
gf.plots.text(exp.results[1]).figure.savefig("text_lime.png", dpi=150, bbox_inches="tight")
