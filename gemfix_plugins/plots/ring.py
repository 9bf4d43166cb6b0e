"""The graph's layout, in points: features on a ring with their labels outside and terms inside.

Each side of the ring gives every feature a line of its own, so labels cannot collide.
"""

from dataclasses import dataclass
from itertools import combinations, islice
from math import inf

import networkx as nx
import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.plots import style
from gemfix_plugins.plots.canvas import Connector, along, link_widths
from gemfix_plugins.plots.summary import Summary, largest
from gemfix_plugins.results.interactions import Term, ranked

_LABEL_GAP = 5.0
_RADIUS = 150.0
_LEAST_RADIUS = 60.0
_LINE = 14.0
_NODE_RADIUS = 19.0
_MOST_UNTANGLED = 40  # chords, strongest first
_STARTS, _PASSES = 6, 3  # of the search for few crossings
_BOW, _MOST_BOW = 30.0, 0.13  # in points, and as a share of the chord
_THIRDS = np.array([[2, 1], [1, 2]]) / 3


@dataclass(frozen=True)
class Node:
    """A feature's disc, and the two texts beside it: its number, then its name."""

    feature: Term
    centre: Floats
    radius: float
    name: str
    number: str

    @property
    def side(self) -> int:
        return 1 if self.centre[0] >= 0 else -1

    @property
    def number_x(self) -> float:
        return self.centre[0] + self.side * (self.radius + _LABEL_GAP)

    @property
    def name_x(self) -> float:
        room = style.text_width(self.number, style.SMALL_FONT) + 1.5 * _LABEL_GAP
        return self.number_x + self.side * room


@dataclass(frozen=True)
class Ring:
    """Nodes and links around the origin, in a box of `width` by `height`."""

    nodes: list[Node]
    links: list[Connector]
    radius: float
    width: float
    height: float


def lay_out(summary: Summary, room: tuple[float, float] = (inf, inf)) -> Ring:
    """Place a summary's features and terms, on a ring that shrinks to fit `room` if it can."""
    if not summary.features:
        return Ring([], [], 0.0, _RADIUS, _LEAST_RADIUS)
    features = _ring_order(summary)
    names = [summary.label(feature) for feature in features]
    per_side = (len(features) + 1) // 2
    labels = max(map(style.text_width, names)) + 60
    radius = min(_RADIUS, 50 + 25 * per_side, room[0] / 2 - labels, room[1] / 2 - _NODE_RADIUS)
    radius = max(radius, _LEAST_RADIUS, per_side * _LINE / 2 * (1.4 if per_side < 25 else 1))
    centres = radius * _ring_points(len(features))
    biggest = min(_NODE_RADIUS, radius / 6, 1.2 * radius / per_side)
    full = largest(features)
    nodes = [
        Node(
            feature,
            centre,
            max(2.0, biggest * np.sqrt(feature.strength / full)),
            name,
            style.number(feature.value, summary.signed),
        )
        for feature, centre, name in zip(features, centres, names, strict=True)
    ]
    places = {node.feature.players[0]: node.centre for node in nodes}
    reach = max(abs(node.name_x) + style.text_width(node.name) for node in nodes)
    links = _links(summary, places, radius, widest=min(6.5, 0.7 * biggest))
    return Ring(nodes, links, radius, 2 * reach + 8, 2 * (radius + biggest))


def _ring_points(count: int) -> Floats:
    """Points on the unit circle, clockwise from the top.

    Equal angles crowd the lines at the poles, so larger rings move towards equal heights.
    """
    sides = []
    for sign, seats in ((1, (count + 1) // 2), (-1, count // 2)):
        share = (np.arange(seats) + 0.5) / max(seats, 1)
        blend = np.clip((seats - 3) / 8, 0, 1)
        height = (1 - blend) * np.cos(np.pi * share) + blend * (1 - 2 * share)
        sides.append(sign * np.column_stack([np.sqrt(1 - height**2), height]))
    return np.vstack(sides)


def _ring_order(summary: Summary) -> list[Term]:
    """Features in ring order: chords cross little, and the features without any space them out."""
    features = {feature.players[0]: feature for feature in ranked(summary.features)}
    ties = nx.Graph()
    for term in summary.terms:
        pull = np.sqrt(term.strength / largest(summary.terms[:1])) / (len(term.players) - 1)
        for pair in islice(combinations(term.players, 2), _MOST_UNTANGLED):
            ties.add_edge(*pair, weight=pull + ties.get_edge_data(*pair, {}).get("weight", 0))
    linked = list(nx.dfs_preorder_nodes(ties))
    chords = sorted(ties.edges(data="weight"), key=lambda chord: -chord[2])[:_MOST_UNTANGLED]
    ends = np.array([list(map(linked.index, chord[:2])) for chord in chords], int).reshape(-1, 2)
    seats = _untangle(len(linked), ends, np.array([chord[2] for chord in chords]))
    alone = [member for member in features if member not in linked]
    turns = dict(zip(linked, seats / max(len(linked), 1), strict=True))
    turns |= {member: (k + 0.5) / len(alone) for k, member in enumerate(alone)}
    return [features[member] for member in sorted(turns, key=turns.__getitem__)]


def _untangle(count: int, ends: Indices, weights: Floats) -> Indices:
    """Each node's seat. One node at a time moves to where the weighted crossings are fewest."""
    rng, gaps, found = np.random.default_rng(0), np.arange(count) - 0.5, []
    for start in range(_STARTS):
        seats, costs = rng.permutation(count) if start else np.arange(count), np.zeros(1)
        for node in np.tile(np.unique(ends), _PASSES):
            trials = np.tile(seats.astype(float), (count + 1, 1))
            trials[1:, node] = gaps
            low, high = np.sort(trials[:, ends]).transpose(2, 0, 1)[..., None]
            crossings = (low < low.mT) & (low.mT < high) & (high < high.mT)
            costs = np.round(crossings @ weights @ weights, 9)
            seats = np.argsort(np.argsort(trials[costs.argmin()]))
        found.append((costs.min(), seats))
    return min(found, key=lambda outcome: outcome[0])[1]


def _links(
    summary: Summary, places: dict[int, Floats], radius: float, widest: float
) -> list[Connector]:
    """Pairs are chords. Each hub takes the clearest place near its members."""
    steps = np.linspace(-0.8, 0.8, 41) * radius
    grid = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    grid = grid[np.hypot(*grid.T) <= 0.8 * radius]
    crowding = np.zeros(len(grid))

    def squared_gaps(points: Floats) -> Floats:
        return ((grid[:, None] - points.reshape(-1, 2)) ** 2).sum(-1).min(1)

    widths = dict(zip(summary.terms, link_widths(summary, widest), strict=True))
    links = {}
    for term in sorted(summary.terms, key=lambda term: len(term.players) > 2):
        ends = np.array([places[member] for member in term.players])
        if len(ends) == 2:
            # Short chords bow clear of the ring. Long ones stay straight, so that none merge.
            centre = ends.mean(0)
            depth = min(
                _BOW * (centre @ centre) / radius**2, _MOST_BOW * np.hypot(*np.subtract(*ends))
            )
            bow = depth * centre / radius
            curves = np.array([[ends[0], *(_THIRDS @ ends - 4 / 3 * bow), ends[1]]])
            middle = along(curves[0], 0.5)
        else:
            middle = grid[np.argmin(squared_gaps(0.35 * ends.mean(0)) / 60**2 + crowding)]
            curves = np.array([[end, 0.75 * end + 0.1 * middle, middle, middle] for end in ends])
            crowding += 6 * np.exp(-squared_gaps(middle) / 34**2)
        crowding += np.exp(-squared_gaps(along(curves, np.linspace(0, 1, 24))) / 14**2)
        links[term] = Connector(term, curves, middle, widths[term])
    return [links[term] for term in summary.terms]
