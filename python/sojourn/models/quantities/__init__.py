"""What a model with values can say: occupancy, passage, costs and reliability."""

from sojourn.models.quantities.coupled import CoupledQuantities
from sojourn.models.quantities.multistate import MultistateQuantities
from sojourn.models.quantities.reliability import ReliabilityQuantities


class Quantities(MultistateQuantities, ReliabilityQuantities, CoupledQuantities):
    """Every quantity of a model, as a NumPy value whose axes follow the order of the states.

    The methods share these arguments.

    t
        A length of time from now, or an array of them, whose axes come first in the result.
        `np.inf` gives the long run. For a `DTMC` it is a whole number of steps.
    initial
        The state now, or a law on the states. It defaults to the model's own initial law.
    covariates
        The value of each covariate, held from now on. A model with covariates requires it.
    since
        What the time column reads now, which places the model's breaks.
    """
