"""Questions about twelve passages, of which two each give the answer."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from gemfix_bench.units import Record
from gemfix_plugins.games.coalitions import all_coalitions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Question:
    """`layout` places the passages and the question, and `redundant` are two positions."""

    name: str
    layout: str
    passages: tuple[str, ...]
    answer: str
    redundant: tuple[int, int]

    def prompt(self, tokenizer: Any) -> Any:
        """A ``TextTemplateInput`` of a chat, from which an absent passage is deleted."""
        from captum.attr import TextTemplateInput

        text = self.layout.format(passages="{}" * len(self.passages))
        chat = [{"role": "user", "content": text}]
        template = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        return TextTemplateInput(template, [f"{passage}\n" for passage in self.passages])


QUESTIONS = (
    Question(
        "ferry",
        "{passages}\nWho owns the ferry?",
        (
            "The harbour froze in March.",
            "The ferry leaves at noon.",
            "Greta owns the ferry.",
            "Tom owns the bakery.",
            "Tickets cost four euros.",
            "The ferry is painted blue.",
            "Oscar repairs the boats.",
            "The island has one school.",
            "The ferry belongs to Greta.",
            "Storms are rare in summer.",
            "Tom often takes the ferry.",
            "The pier is made of oak.",
        ),
        "The ferry belongs to Greta.",
        (2, 8),
    ),
    Question(
        "key",
        "Where is the key? Answer from these notes.\n{passages}",
        (
            "The key is in the attic.",
            "The map is in the cellar.",
            "Nina lost her gloves.",
            "The key is made of brass.",
            "The kitchen door is locked.",
            "It rained all night.",
            "Paul hid the key in the attic.",
            "The attic is full of dust.",
            "The cat sleeps in the shed.",
            "Paul left on Monday.",
            "The key opens a chest.",
            "Dinner is at seven.",
        ),
        "The key is in the attic.",
        (0, 6),
    ),
    Question(
        "crop",
        "{passages}\nWhat does Ivan grow?",
        (
            "Ivan lives by the river.",
            "Maria grows tomatoes.",
            "The soil is heavy clay.",
            "The mill buys wheat.",
            "Ivan grows barley.",
            "Ivan has two horses.",
            "The market opens on Friday.",
            "Beer is made from barley.",
            "Last spring was dry.",
            "Maria is Ivan's sister.",
            "Ivan's crop is barley.",
            "The barn needs a roof.",
        ),
        "Ivan grows barley.",
        (4, 10),
    ),
)


@cache
def load(name: str) -> tuple[Any, Any]:
    """The model and its tokenizer. Single precision is the quicker on a CPU, for every method."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    return model, AutoTokenizer.from_pretrained(name)


def tabulate(name: str, question: Question) -> Record:
    """Each token's log-probability for every coalition, along one prefix tree."""
    import torch

    from gemfix_transformers.scoring import Scorer

    model, tokenizer = load(name)
    answer = tokenizer.encode(question.answer, add_special_tokens=False)
    scorer, prompt = Scorer(model, tokenizer, model.device, answer), question.prompt(tokenizer)
    coalitions = torch.tensor(all_coalitions(len(question.passages)))
    texts = map(prompt.to_model_input, coalitions[:, None])
    return {"table": scorer.shared(list(map(scorer.sequence, texts)))}
