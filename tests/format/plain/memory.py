"""The bodies in a stream of `universal`."""

import copy

import numpy as np

from . import coder, folder, generator, pairing
from .interval import Interval
from .prediction import Predictor
from .state import Layer, State

AGES = [176, 800, 8, 12, 6, 4, 3, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
MODES = [(1, 0), (2, 1), (1, 7)]  # by `restless`


class Memory:
    def __init__(self, model, met, former):
        self.model, self.met, self.settled = model, met, 255 if former else 16
        kept = former and "former-stream.npz" in model.manifest["files"]
        name = "former-stream.npz" if kept else "stream.npz"
        self.pairing_id = pairing.of_streams(
            model.pairing_id, model.manifest["files"][name], former
        )
        stored = folder.tables(model.path / name)
        self.tables = generator.generate(stored, model.sides, model.order)
        self.predict = Predictor(self.tables, model.sides, model.order)

    def read(self, state, turn, body, rank):
        """The precoder, the state after it and the age that the body names.

        The precoder is None if the body needs another state than the one that the BS has.
        """
        number, interval = turn["reports"], Interval(body)
        restart = number == 1 or (turn["refresh"] and (number - 1) % turn["refresh"] == 0)
        age = 0 if restart else interval.field(AGES)
        if age == 0:  # Its mode has the weights (0, 1), and so leaves the interval as it is.
            self.met.add(("restart" if restart else "stateless", age))
        elif state is None or state.step != number - age:
            self.met.add(("unread", age))
            return None, state, age
        elif interval.field(MODES[state.restless]):
            self.met.add(("fresh", age))
        else:
            self.met.add(("predicted", age))
            state = copy.deepcopy(state)
            places = len(state.layers[0].last)
            state.layers += [Layer(places) for _ in range(turn["layers"] - len(state.layers))]
            return self.predicted(interval, state, number, rank), state, age
        pose, coefficients = self.model.parse(interval, rank)
        state = State(number, pose, coefficients, turn["layers"], restless=2 if age else 1)
        return self.model.precoder(pose, self.model.polish(coefficients)), state, age

    def predicted(self, interval, state, step, rank):
        layers, age, share = state.layers[:rank], step - state.step, len(interval.body) // rank
        predictions = [
            self.predict(layer, min(number, 1), state.delta, age, share)
            for number, layer in enumerate(layers)
        ]
        expected, starts = zip(*predictions, strict=True)
        change = interval.field(self.tables["change_weights"])
        header = self.tables["change_embed"][change]
        e = coder.coefficients(
            interval, self.tables, rank, header, dither=True, local_starts=starts
        )
        state.advance(step, change, e, expected, self.settled)
        last = np.array([layer.last for layer in layers])
        coefficients = (last + state.delta * (self.model.polish(e) - e) / 2) / 2**14
        return self.model.precoder(state.pose, coefficients)
