"""Before a game is played: probe its model, and compare it with what the store holds of it."""

from dataclasses import replace

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.checks import Behaviour
from gemfix_plugins.games.example import Mixer
from gemfix_plugins.games.model_game import ModelGame
from gemfix_plugins.results import Samples
from gemfix_plugins.store import Keys, Record, Section, Store, fingerprint, keys_of, read_keys
from gemfix_plugins.store.history import design_record, run_record
from gemfix_plugins.store.section import start_record


def verified(
    game: ModelGame, is_trusted: bool, stored: Section | None, resumed: Samples | None
) -> Behaviour:
    """The model's behaviour, with the prediction that was kept. `resumed` joins `stored`.

    The probes are saved if the model `is_trusted`, or if it passed them and answers as it did then.
    """
    if stored is None:
        return game.behaviour if is_trusted else game.probe()
    found = _compared(game, is_trusted, stored)
    given = None if resumed is None else _unless_kept(resumed, stored)
    if given:
        _check(game, found, given)
    if stored.evaluations:
        found = _as_kept(found, stored)
    else:  # a prediction alone has not been checked, and is void
        found = _as_kept(found, given) if given else found
        start_again(game.behaving(found), stored)
    if given:
        stored.write(*given.records[1:])
        stored.store.checked[stored.name] += given.store.checked[given.name]
    return found


def _compared(game: ModelGame, is_trusted: bool, stored: Section) -> Behaviour:
    """The present behaviour, of a model that has passed the check against `stored`."""
    facts = stored.start.note if stored.start and stored.evaluations else {}
    was_unbatched, probed_inputs = facts.get("is_unbatched", False), facts.get("probed_inputs")
    if was_unbatched or not (is_trusted or probed_inputs):
        _check(game, found := game.probe(is_batch_unsafe=was_unbatched), stored)
        return found
    if not _check(game, game.behaviour, stored):
        return game.probe()
    return game.behaviour if is_trusted else replace(game.behaviour, n_inputs=probed_inputs or 0)


def _as_kept(found: Behaviour, section: Section) -> Behaviour:
    """With the prediction and the noise of the first run, so that a repeated one chooses alike."""
    for kind, _, _, outputs in section.records:
        if kind == "start" and outputs.size:
            found = replace(found, prediction=outputs.reshape(found.prediction.shape))
        elif kind == "repeats":
            found = replace(found, repeats=outputs)
    return found


def start_again(game: ModelGame, stored: Section) -> None:
    """Begin the game's section, or void what it holds."""
    found, players = game.behaviour, np.flatnonzero(game.varying)
    start = start_record(
        len(players),
        [game.names[player] for player in players],
        found.prediction,
        probed_inputs=found.n_inputs if found.is_regular and game.most_probes != 0 else None,
        is_unbatched=found.model.is_unbatched,
    )
    repeats = [] if found.repeats is None else [Record("repeats", outputs=found.repeats)]
    stored.write(start, *repeats)


def _check(game: ModelGame, found: Behaviour, section: Section) -> bool:
    mixer, n_players = Mixer(game.example, game.varying), int(game.varying.sum())

    def ask(keys: Keys) -> Floats:
        coalitions, draws, _ = read_keys(keys, n_players)
        # With somewhere to keep its batches, a model shares them among its workers.
        return mixer.predict(found.model, coalitions, draws, lambda rows, outputs: None)

    return section.check(
        ask,
        n_players,
        prediction=found.prediction,
        noise=found.noise,
        rows_per_input=game.example.imputer.rows_per_input,
    )


def _unless_kept(samples: Samples, stored: Section) -> Section | None:
    """`samples` as the section of a finished run, unless `stored` has taken that run in."""
    run = run_record(fingerprint(samples))
    if any(record[:2] == run[:2] for record in stored.records):
        return None
    coalitions, outputs = samples.coalitions, samples.values.reshape(len(samples.values), -1)
    is_full, store = coalitions.all(1), Store()
    keys = keys_of(np.packbits(~coalitions, axis=1))
    Section(store, stored.name).write(
        start_record(coalitions.shape[1], None, outputs[is_full][:1]),
        run,
        design_record(coalitions, np.ones(coalitions.shape[1], bool)),
        Record("outputs", keys=keys, outputs=outputs),
    )
    return Section(store, stored.name)
