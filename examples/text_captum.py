"""Explain each token of DistilGPT2's answer through Captum's ``LLMAttribution``.

Needs the ``captum`` extra and transformers, and downloads the model once.
"""

from captum.attr import LLMAttribution, TextTokenInput
from transformers import AutoModelForCausalLM, AutoTokenizer

from gemfix_captum import GemFix

MODEL = "distilbert/distilgpt2"

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL)
prompt = TextTokenInput("The capital of France is", tokenizer)
scores = LLMAttribution(GemFix(model), tokenizer).attribute(
    prompt, target=" Paris.", forward_in_tokens=False
)
print(scores.input_tokens, scores.seq_attr, scores.token_attr, sep="\n")
