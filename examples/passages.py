"""Which retrieved passages does a language model's answer rest on, and which are redundant?

Needs the ``captum`` extra and transformers, and downloads the model once. It takes half a minute
on one core, and writes three pictures.
"""

import matplotlib.pyplot as plt
from captum.attr import TextTemplateInput
from transformers import AutoModelForCausalLM, AutoTokenizer

import gemfix_plugins as gf
from gemfix_captum import GemFix, LLMAttribution

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Who designed the bridge?"
PASSAGES = [
    "The bridge opened in 1931.",
    "Ada Lind designed the bridge.",  # this gives the answer
    "The river floods each spring.",
    "The station is older.",
    "The bridge is made of steel.",
    "Trams cross it every hour.",
    "The bridge's designer was Ada Lind.",  # and so does this
    "The mayor paid for the lamps.",
    "Its towers are green.",
    "The old ferry was sold.",
]

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")


def chat(*passages: str) -> str:
    """The prompt for some passages. An absent one is empty, and the question always stays."""
    content = "\n".join([*filter(None, passages), QUESTION])
    messages = [{"role": "user", "content": content}]
    return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)


scores = LLMAttribution(GemFix(model), tokenizer).attribute(
    TextTemplateInput(chat, PASSAGES),  # with no target, the model's own answer is explained
    skip_tokens=[tokenizer.eos_token],
    n_samples=64,
    show_progress=True,
)
answer = scores.total()
print("Answer:", *scores.output_tokens)
print(answer.to_frame().round(2))
print(answer.interactions)  # a negative pair is redundant: either passage would do

gf.plots.bar(answer, max_display=8).figure.savefig("passages.png", bbox_inches="tight")
gf.plots.graph(answer).figure.savefig("passages_graph.png", bbox_inches="tight")
scores.plot_token_attr()  # Captum's own picture
plt.savefig("passages_tokens.png", bbox_inches="tight")
