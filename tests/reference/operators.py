"""What happens to a chain between two rows, in 60-digit decimals. Matrices are lists of rows."""

import decimal
import functools
import math
from decimal import Decimal

CONTEXT = decimal.Context(prec=60, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def precise(function):
    @functools.wraps(function)
    def in_context(*arguments):
        with decimal.localcontext(CONTEXT):
            return function(*arguments)

    return in_context


def square(size, entry):
    return [[Decimal(entry(i, j)) for j in range(size)] for i in range(size)]


def identity(size):
    return square(size, lambda i, j: i == j)


def part(matrix, keep):
    return square(len(matrix), lambda i, j: matrix[i][j] if keep(i, j) else 0)


def logs(matrix):
    """Floats, even of entries that a float could not hold."""

    def log(x):
        return math.log(x.scaleb(-x.adjusted(), CONTEXT)) + x.adjusted() * math.log(10)

    return [[log(x) if x > 0 else -math.inf for x in row] for row in matrix]


@precise
def product(a, b):
    columns = list(zip(*b, strict=True))
    return [[sum(map(Decimal.__mul__, row, column)) for column in columns] for row in a]


@precise
def generator(moves):
    """The matrix with these entries off its diagonal, whose rows sum to 0."""
    off = part(moves, lambda i, j: i != j)
    return square(len(off), lambda i, j: -sum(off[i]) if i == j else off[i][j])


@precise
def exponential(a, time):
    """exp(A t), by Taylor's series and squaring."""
    size, time = len(a), Decimal(time)
    halvings = int(64 * time * max(abs(x) for row in a for x in row)).bit_length()
    small = square(size, lambda i, j: a[i][j] * time / 2**halvings)
    result = identity(size)
    for order in range(size + 12, 0, -1):
        step = product(small, result)
        result = [[(i == j) + x / order for j, x in enumerate(row)] for i, row in enumerate(step)]
    for _ in range(halvings):
        result = product(result, result)
    return result


@precise
def inverse(a):
    size = len(a)
    rows = [row + unit for row, unit in zip(a, identity(size), strict=True)]
    for k in range(size):
        rows[k:] = sorted(rows[k:], key=lambda row: -abs(row[k]))
        pivot = [x / rows[k][k] for x in rows[k]]
        rows = [[x - row[k] * p for x, p in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    return [row[size:] for row in rows]


@precise
def resolvent(a, rate):
    """λ (λI - A)⁻¹, with exact zeros where no moves lead."""
    solved = inverse(square(len(a), lambda i, j: (i == j) - a[i][j] / Decimal(rate)))
    return part(solved, lambda i, j: solved[i][j] > 1e-45)


@precise
def stationary(a):
    """The law π with π A = 0."""
    return inverse(square(len(a), lambda i, j: a[i][j] if j else 1))[0]
