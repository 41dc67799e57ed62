"""The same four operations in sojourn and in each alternative, in its fastest mode.

Whatever a library can do in advance, such as packing data or compiling, is left out of the timing.
`baum_welch` returns the transition matrix.
"""

import logging
import sys
from pathlib import Path

import numpy as np
from workloads import Workload, numba_baseline

import sojourn as sj

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from reference import hmm as plain

ITERATIONS = 3


class Peer:
    name: str
    trial_rows = 20_000
    """Enough to tell whether it could be the fastest."""
    trial_iterations = ITERATIONS
    tolerance = 1e-6

    @staticmethod
    def can_run(work: Workload) -> bool:
        return work.y.ndim == 1 and not np.isnan(work.y).any()


class Sojourn:
    def __init__(self, work: Workload) -> None:
        self.model, self.panel = work.model(), sj.Panel.from_arrays(work.y, work.lengths)

    def loglik(self) -> float:
        return self.model.loglik(self.panel)

    def smooth(self) -> np.ndarray:
        return self.model.smooth(self.panel)

    def viterbi(self) -> np.ndarray:
        return self.model.viterbi(self.panel)

    def baum_welch(self, iterations: int) -> np.ndarray:
        fit = self.model.fit(self.panel, method="em", max_iter=iterations, tol=0)
        return fit.model.transition_matrix(1)


class Numba(Peer):
    name = "numba"

    @staticmethod
    def can_run(work: Workload) -> bool:
        return numba_baseline() is not None and Peer.can_run(work)

    def __init__(self, work: Workload) -> None:
        self.module = module = numba_baseline()
        if work.mean is None:
            kind, law = module.CATEGORICAL, work.probs.T.copy()
        else:
            kind, law = module.NORMAL, np.array([work.mean, np.ones_like(work.mean)])
        self.arguments = work.y, work.offsets, kind, work.initial, work.matrix, law

    def loglik(self) -> float:
        return self.module.loglik(*self.arguments)

    def smooth(self) -> np.ndarray:
        return self.module.smooth(*self.arguments)

    def viterbi(self) -> np.ndarray:
        return self.module.viterbi(*self.arguments)

    def baum_welch(self, iterations: int) -> np.ndarray:
        return self.module.baum_welch(*self.arguments, iterations)[1]


class Hmmlearn(Peer):
    name = "hmmlearn"

    @staticmethod
    def can_run(work: Workload) -> bool:
        return not np.isnan(work.y).any()

    def __init__(self, work: Workload, implementation: str = "scaling") -> None:
        logging.getLogger("hmmlearn").setLevel(logging.ERROR)
        self.work, self.implementation = work, implementation
        self.data = work.y.reshape(len(work.y), -1), work.lengths
        self.model = self._model(1)

    def _model(self, iterations: int) -> object:
        from hmmlearn import hmm

        work, states = self.work, len(self.work.matrix)
        options = {"n_iter": iterations, "tol": -np.inf, "init_params": ""}
        options["implementation"] = self.implementation
        if work.mean is None:
            model = hmm.CategoricalHMM(states, n_features=work.probs.shape[1], **options)
            model.emissionprob_ = work.probs
        else:
            model = hmm.GaussianHMM(states, covars_prior=0, **options)
            model.means_ = work.mean.reshape(states, -1)
            model.covars_ = np.ones_like(model.means_)
        model.startprob_, model.transmat_ = work.initial, work.matrix
        return model

    def loglik(self) -> float:
        return self.model.score(*self.data)

    def smooth(self) -> np.ndarray:
        return self.model.predict_proba(*self.data)

    def viterbi(self) -> np.ndarray:
        return self.model.predict(*self.data)

    def baum_welch(self, iterations: int) -> np.ndarray:
        return self._model(iterations).fit(*self.data).transmat_


class Deeptime(Peer):
    """It smooths only as part of a fit."""

    name = "deeptime"

    def __init__(self, work: Workload) -> None:
        from deeptime.markov import hmm

        if work.mean is None:
            output = hmm.DiscreteOutputModel(work.probs)
        else:
            output = hmm.GaussianOutputModel(len(work.mean), work.mean, np.ones_like(work.mean))
        self.hmm, self.sequences = hmm, work.sequences
        self.model = hmm.HiddenMarkovModel(work.matrix, output, work.initial)

    def loglik(self) -> float:
        return self.model.compute_observation_likelihood(self.sequences)

    def viterbi(self) -> np.ndarray:
        densities = map(self.model.output_model.to_state_probability_trajectory, self.sequences)
        matrix, initial = (
            self.model.transition_model.transition_matrix,
            self.model.initial_distribution,
        )
        return np.concatenate([self.hmm.viterbi(matrix, each, initial) for each in densities])

    def baum_welch(self, iterations: int) -> np.ndarray:
        em = self.hmm.MaximumLikelihoodHMM(
            self.model, lagtime=1, reversible=False, accuracy=-np.inf, maxit=iterations
        )
        return em.fit(self.sequences).fetch_model().transition_model.transition_matrix


class Dynamax(Peer):
    """Its inference functions, compiled and mapped over sequences, and a plain M-step."""

    name = "dynamax"
    tolerance = 1e-3
    """Its smoother takes a predicted probability below 1e-8 for 0."""

    @staticmethod
    def can_run(work: Workload) -> bool:
        return np.ptp(work.lengths) == 0

    def __init__(self, work: Workload) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)
        import jax.numpy as jnp
        from dynamax.hidden_markov_model import inference

        normal, gaps = work.mean is not None, np.isnan(work.y).any()
        if normal:
            mean = work.mean.reshape(len(work.mean), -1)
            law = mean, np.ones_like(mean)
        else:
            law = work.probs

        def log_densities(law: object, y: jax.Array) -> jax.Array:
            if not normal:
                return jnp.log(law).T[y[:, 0]]
            logs = jax.scipy.stats.norm.logpdf(y[:, None], *law).sum(axis=-1)
            return jnp.where(jnp.isnan(y[:, :1]), 0.0, logs) if gaps else logs

        def over_sequences(function: object) -> object:
            def one(model: tuple, y: jax.Array) -> object:
                return function(*model[:2], log_densities(model[2], y))

            return jax.vmap(one, (None, 0))

        def step(model: tuple, y: jax.Array) -> tuple:
            found = over_sequences(inference.hmm_smoother)(model, y)
            shares = found.smoothed_probs.reshape(-1, len(work.matrix))
            y, moves = y.reshape(len(shares), -1), found.trans_probs.sum(axis=0)
            if gaps:
                shares, y = jnp.where(jnp.isnan(y[:, :1]), 0.0, shares), jnp.nan_to_num(y)
            weights = (shares / shares.sum(axis=0)).T
            if normal:
                law = weights @ y, jnp.sqrt(weights @ y**2 - (weights @ y) ** 2)
            else:
                law = weights @ jax.nn.one_hot(y[:, 0], work.probs.shape[1])
            return found.initial_probs.mean(axis=0), moves / moves.sum(axis=1, keepdims=True), law

        filtered = over_sequences(inference.hmm_filter)
        smoothed = over_sequences(inference.hmm_smoother)
        self._loglik = jax.jit(lambda *given: filtered(*given).marginal_loglik.sum())
        self._smooth = jax.jit(lambda *given: smoothed(*given).smoothed_probs)
        self._viterbi = jax.jit(over_sequences(inference.hmm_posterior_mode))
        self._step = jax.jit(step)
        self.model = jax.device_put((work.initial, work.matrix, law))
        self.y = jnp.asarray(work.y.reshape(len(work.lengths), work.lengths[0], -1))

    def loglik(self) -> float:
        return float(self._loglik(self.model, self.y))

    def smooth(self) -> np.ndarray:
        return np.asarray(self._smooth(self.model, self.y)).reshape(-1, len(self.model[0]))

    def viterbi(self) -> np.ndarray:
        return np.asarray(self._viterbi(self.model, self.y)).ravel()

    def baum_welch(self, iterations: int) -> np.ndarray:
        model = self.model
        for _ in range(iterations):
            model = self._step(model, self.y)
        return np.asarray(model[1])


class PlainPython(Peer):
    """The oracle of the tests."""

    name = "plain Python"
    trial_rows = 300
    trial_iterations = 1
    """On so few rows, more would collapse some states, and it has no floor on their spread."""

    @staticmethod
    def can_run(work: Workload) -> bool:
        # Its short trial would leave the later states of a left-to-right chain empty.
        return work.y.ndim == 1 and work.matrix.all()

    def __init__(self, work: Workload) -> None:
        if work.mean is None:
            emission = plain.Categorical(work.probs.tolist())
        else:
            emission = plain.Normal(work.mean.tolist(), [1.0] * len(work.mean))
        sequences = [[None if np.isnan(y) else y for y in each.tolist()] for each in work.sequences]
        self.arguments = work.initial.tolist(), work.matrix.tolist(), emission, sequences

    def loglik(self) -> float:
        return plain.loglik(*self.arguments)

    def smooth(self) -> np.ndarray:
        return np.concatenate(plain.smooth(*self.arguments))

    def viterbi(self) -> np.ndarray:
        return np.concatenate(plain.viterbi(*self.arguments))

    def baum_welch(self, iterations: int) -> np.ndarray:
        return np.array(plain.baum_welch(*self.arguments, iterations)[1])


PEERS = [Numba, Hmmlearn, Deeptime, Dynamax, PlainPython]
