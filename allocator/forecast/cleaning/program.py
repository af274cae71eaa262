"""A network as a list of instructions, which the kernel runs forward and backward.

They work on one memory of numbered places: the weights come first, then the inputs, then constants and results.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

MOST_PLACES = 2**19  # beyond, the sixteen members that the kernel always trains cost more than autograd


class Operation(IntEnum):
    PRODUCT = 0  # of a matrix and a vector
    OWN_PRODUCT = 1  # whose matrix is weights that nothing else reads, so they can descend on the way back
    GATHER = 2
    ADD = 3
    MULTIPLY = 4
    TANH = 5  # from here on they take one value
    SIGMOID = 6
    RELU = 7
    STEP = 8  # 1 above 0, and else 0
    RECIPROCAL = 9
    SQRT = 10
    EXP = 11
    LOG = 12
    ERF = 13
    SIN = 14


class Instruction(NamedTuple):
    operation: int
    result: int  # the first place of each
    left: int  # or the matrix; for GATHER, a position in `Program.gathered`
    right: int  # or the vector
    length: int  # of the result
    width: int  # of the matrix; for ADD and MULTIPLY, 0 if `right` is one value for all, and else 1


class Program(NamedTuple):
    instructions: np.ndarray  # a row for each
    gathered: np.ndarray  # the places that GATHER reads
    constants: np.ndarray  # the value of each place at the start
    loose_weights: np.ndarray  # those in no OWN_PRODUCT
    first_output: int


class Writer:
    """Writes a `Program`. Its methods take and give arrays of places."""

    def __init__(self, weights: int, inputs: int) -> None:
        self._instructions: list[Instruction] = []
        self._gathered: list[int] = []
        self._values: list[float] = []
        self._copies: dict[bytes, int] = {}
        self._reads = np.zeros(weights, dtype=int)
        self.weights, self.inputs = self.constants(np.zeros(weights)), self.constants(np.zeros(inputs))

    def constants(self, values: np.ndarray) -> np.ndarray:
        first = len(self._values)
        if first + values.size > MOST_PLACES:
            raise NotImplementedError(f"The network has more than {MOST_PLACES:,} values.")
        self._values += values.ravel().tolist()
        return np.arange(first, first + values.size).reshape(values.shape)

    def product(self, matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
        units, width = matrix.shape
        vector = vector.reshape(width)  # the kernel checks no bounds
        return self._write(Operation.PRODUCT, self._in_a_row(matrix), self._in_a_row(vector), units, width)

    def single(self, operation: Operation, values: np.ndarray) -> np.ndarray:
        return self._write(operation, self._in_a_row(values), 0, values.size, 0).reshape(values.shape)

    def paired(self, operation: Operation, *pair: np.ndarray) -> np.ndarray:
        """Both operations are symmetric, so a lone value goes to the right."""
        left, right = sorted(pair, key=lambda places: places.size == 1)
        shape, is_lone = np.broadcast_shapes(left.shape, right.shape), right.size == 1
        left, right = np.broadcast_to(left, shape), right if is_lone else np.broadcast_to(right, shape)
        return self._write(operation, self._in_a_row(left), self._in_a_row(right), left.size, 1 - is_lone).reshape(
            shape
        )

    def finished(self, outputs: np.ndarray) -> Program:
        if outputs.min() < len(self.weights):
            raise NotImplementedError("An output is a weight, whose place holds the gradients of a whole batch.")
        first_output, is_loose = self._in_a_row(outputs), np.ones(len(self.weights), dtype=bool)
        instructions = np.array(self._instructions, dtype=np.int64).reshape(-1, len(Instruction._fields))
        for row, (operation, _, matrix, _, units, width) in enumerate(self._instructions):
            block = slice(matrix, matrix + units * width)
            if operation == Operation.PRODUCT and block.stop <= len(is_loose) and (self._reads[block] == 1).all():
                instructions[row, 0], is_loose[block] = Operation.OWN_PRODUCT, False
        gathered, constants = np.array(self._gathered, dtype=np.int64), np.array(self._values, dtype=np.float32)
        return Program(instructions, gathered, constants, np.flatnonzero(is_loose), first_output)

    def _write(self, operation: Operation, left: int, right: int, length: int, width: int) -> np.ndarray:
        result = self.constants(np.zeros(length))
        self._instructions.append(Instruction(operation, int(result[0]), left, right, length, width))
        return result

    def _in_a_row(self, places: np.ndarray) -> int:
        """The first of consecutive places that have these values."""
        places = places.ravel()
        if places.min() < 0 or places.max() >= len(self._values):
            raise ValueError("A value was taken for a place.")
        np.add.at(self._reads, places[places < len(self._reads)], 1)
        if (np.diff(places) == 1).all():
            return int(places[0])
        if (key := places.tobytes()) not in self._copies:
            self._copies[key] = int(self._write(Operation.GATHER, len(self._gathered), 0, len(places), 0)[0])
            self._gathered += places.tolist()
        return self._copies[key]
