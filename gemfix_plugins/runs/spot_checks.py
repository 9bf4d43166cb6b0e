"""Whether kept evaluations are still the model's: a few of them are asked for again."""

import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import ModelGame, checks
from gemfix_plugins.games.agreement import NEGLIGIBLE, UNCHANGED, agree, answers_as_before
from gemfix_plugins.games.journal import Entry, Journal
from gemfix_plugins.games.memory import Keys, batches_in, read_keys, since_last_model

_MIXES = 2
_MOST_DRAWS = 1024
_MIXES_IF_ALL_TIE, _EVALUATIONS_PER_MIX = 64, 8


class ChangedModelError(ValueError):
    """The model no longer gives the answers that were kept. Its message shows one."""


@dataclass(frozen=True, eq=False)
class SpotCheck:
    """A model's `prediction`, and its `outputs` for the inputs with these `keys`.

    Attributes
    ----------
    base
        The empty coalition's value, if a sample stands for the background, and else no rows.
    is_regular, is_unbatched
        Whether probes found nothing amiss, and whether it had to get one input per call.
    """

    prediction: Floats
    keys: Keys
    outputs: Floats
    base: Floats
    is_regular: bool = False
    is_unbatched: bool = False

    @classmethod
    def of(cls, journal: Journal, n_players: int) -> Self:
        """From a journal that `start_journal` has started."""
        entries = since_last_model(journal)
        (prediction, base), findings = entries[0].arrays, entries[0].note
        return cls(prediction, *_some_of(entries, n_players), base, **findings)

    def verified(self, game: ModelGame) -> ModelGame:
        """The game with the prediction that was kept, and with this check's cost in its context.

        Raises
        ------
        ChangedModelError
        """
        counts: list[int] = []

        def ask(found: checks.Behaviour, prediction: Floats | None = None) -> Floats:
            if prediction is None:
                prediction = checks.predict_alone(game.model, game.untouched).prediction
            answers = [prediction.reshape(1, -1)]
            if len(self.keys):
                answers.append(game.ask(found.model, *read_keys(self.keys, game.active.sum())))
            counts.append(1 + len(self.keys))
            return np.vstack(answers)

        game, saved = copy.copy(game), self.prediction.reshape(1, -1)
        saved = np.vstack([saved, self.outputs.reshape(-1, saved.size)])
        # The prediction is always made alone. The others round as their batches make them.
        share = np.r_[UNCHANGED, np.full(len(self.keys), NEGLIGIBLE)][:, None]
        # A regular model that answers as before needs no new probes.
        found = checks.predict_alone(game.model, game.untouched) if self.is_regular else None
        if not (found and agree(saved, ask(found, found.prediction), share=share)):
            if self.is_unbatched and not game.behaviour.notes:
                game = game.unbatched()
            found = game.behaviour
            fresh, again = ask(found, found.prediction), lambda: ask(game.behaviour)
            if not answers_as_before(saved, fresh, again, noise=found.noise, share=share):
                raise ChangedModelError(_difference(saved, fresh))
        prediction = self.prediction.reshape(found.prediction.shape)
        spent = found.n_inputs + sum(counts) + len(self.base) * len(game.draws)
        game.behaviour = replace(found, prediction=prediction, n_inputs=spent)
        if len(self.base) and len(base := _base_value(game)):
            slack = UNCHANGED * np.ptp(saved, axis=0) * game.link.slope(saved.mean(0))
            if not agree(self.base, base, noise=np.abs(slack)):
                raise ChangedModelError(_difference(self.base, base))
        return game


def start_journal(journal: Journal, game: ModelGame) -> None:
    """Write down what a later `SpotCheck` needs besides the evaluations."""
    found = game.behaviour
    findings = {
        "is_regular": found.is_regular and game.is_probed,
        "is_unbatched": bool(found.notes),
    }
    journal.append("model", found.prediction, _base_value(game), note=findings)


def _base_value(game: ModelGame) -> Floats:
    """It shows a change on background rows that are in no evaluation."""
    if game.sample is None or game.noise is not None:
        return np.empty(0)
    return game(np.zeros((1, game.n_players), bool))


def _some_of(entries: list[Entry], n_players: int) -> tuple[Keys, Floats]:
    if not (batches := batches_in(entries)):
        return np.empty((0, 0), np.uint8), np.empty(0)
    keys, outputs = map(np.concatenate, zip(*batches, strict=True))
    coalitions, draws = read_keys(keys, n_players)
    picks = _picks(coalitions, draws, outputs[:, 0])
    return keys[picks], outputs[picks]


def _picks(coalitions: Masks, draws: Indices, values: Floats) -> Indices:
    """Each draw's emptiest input, and as many of middling sizes.

    Games with few values, such as votes, often agree by chance. They get more picks, which their
    values share equally.
    """
    order = np.argsort(coalitions.sum(1, dtype=np.uint16), kind="stable")
    emptiest = np.unique(draws[order], return_index=True)[1][:_MOST_DRAWS]
    _, levels, sizes = np.unique(values[order], return_inverse=True, return_counts=True)
    tie_chance = sizes @ (sizes - 1) / len(order) ** 2
    for_ties = min(int(_MIXES_IF_ALL_TIE * tie_chance), len(order) // _EVALUATIONS_PER_MIX)
    targets = np.linspace(0, len(sizes), max(len(emptiest), for_ties, _MIXES) + 2)[1:-1]
    middling = np.cumsum(1 / sizes[levels]).searchsorted(targets, side="right")
    return order[np.union1d(emptiest, middling)]


def _difference(saved: Floats, fresh: Floats) -> str:
    if saved.shape != fresh.shape:
        return f"it gave {saved.shape[1]} output(s), and now gives {fresh.shape[1]}"
    worst = np.abs(saved - fresh).argmax()
    return f"it gave {saved.flat[worst]:.8g} for an input that now gets {fresh.flat[worst]:.8g}"
