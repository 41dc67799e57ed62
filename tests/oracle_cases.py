"""Random models that mix every feature, each with its oracle and a few rows that it allows."""

import itertools
import math
import random
from dataclasses import replace

import pandas as pd

import sojourn as sj
from reference import emissions, multistate
from reference.emissions import Law

CENSORED, MISSING, DEAD = 97, 98, 99
FORMULAS = {"~ x": ["x"], "~ x + z": ["x", "z"], "~ z": ["z"]}


class RandomStudy:
    """`values` are the model's parameters, and `derived` the rates that follow from them."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.values, self.derived, self.features = {}, {}, set()
        self.states = rng.choice([[0, 1, 2, 3], [4, 2, 1, 3], ["c", "a", "b", "d"]])
        del self.states[rng.choice([2, 3, 3, 4]) :]
        self.step = rng.choice([1.0, 0.5]) if self.has("discrete", 0.35) else None
        self.hidden, self.poisson = self.has("hidden", 0.65), self.has("poisson", 0.12)
        self.held = self.hidden and self.has("held", 0.15)
        self.stationary = self.has("stationary", 0.2)
        self.final = None if self.stationary or rng.random() < 0.4 else self.states[-1]
        self.breaks = []
        if not self.poisson and self.has("breaks", 0.4):
            self.breaks = rng.sample([0.75, 1, 2, 2.25], rng.choice([1, 2]))
        self.initial, self.emission, self.columns = None, None, ["y"]

        model = self._chain()
        model = self._hidden(model) if self.hidden else model
        self.model = self._constrained(model.with_values(self.values))
        self.oracle = multistate.Model(
            self.states,
            self.values | self.derived,
            self.step,
            self.breaks,
            self.initial,
            self.emission,
            self.held,
        )
        self.options = self._options()
        self.study = multistate.Study(
            self.options.get("exact", ()), self.options["censored"], self.options["missing"]
        )
        self.subjects = [self._subject(k) for k in range(rng.choice([2, 3, 5]))]
        rows = [row for subject in self.subjects for row in subject]
        if self.options.get("exact") == [self.final] and all(r["known"] is None for r in rows):
            del self.options["exact"]
            self.study = replace(self.study, exact=())
        table = pd.DataFrame(rows)
        table = table if "repeated" in self.options or self.poisson else table.iloc[::-1]
        self.panel = sj.Panel(table, "id", outcome=self.columns, **self.options)

    def has(self, feature, chance):
        if present := self.rng.random() < chance:
            self.features.add(feature)
        return present

    def _law(self, names):
        weights = [self.rng.uniform(0.2, 1) for _ in names]
        return {name: w / sum(weights) for name, w in zip(names, weights, strict=True)}

    def _formula(self, feature, chance):
        return self.rng.choice(list(FORMULAS)) if self.has(feature, chance) else None

    def _add_effects(self, names, columns):
        for name, column in itertools.product(names, columns):
            self.values[f"{name}:{column}"] = self.rng.uniform(-0.7, 0.7)

    def _chain(self):
        rng, states = self.rng, self.states
        ring = set(itertools.pairwise(states + states[:1]))
        pairs = [
            pair
            for pair in itertools.permutations(states, 2)
            if pair[0] != self.final and (pair in ring or rng.random() < 0.5)
        ]
        covariates = self._formula("rate covariates", 0.5)
        formulas = dict.fromkeys(pairs, covariates)
        if covariates and self.has("covariates by move", 0.4):
            chosen = rng.sample(pairs, (len(pairs) + 1) // 2)
            formulas = covariates = {pair: rng.choice(list(FORMULAS)) for pair in chosen}
        for a, b in pairs:
            columns = FORMULAS.get(formulas.get((a, b)), [])
            name = f"{'prob' if self.step else 'rate'}[{a}->{b}]"
            self._add_effects([name], columns + [f"after[{moment:g}]" for moment in self.breaks])

        if self.stationary:
            self.initial = "stationary"
        elif self.has("given initial law", 0.4):
            self.initial = self._law(
                sorted(rng.sample(states[:-1], 1) + states[-1:], key=states.index)
            )
        options = {"initial": self.initial, "covariates": covariates, "breaks": self.breaks}
        moves = {a: [b for source, b in pairs if source == a] for a in states}
        if self.step:
            for a, targets in moves.items():
                self.values |= self._law([f"prob[{a}->{b}]" for b in [a, *targets]])
            return sj.DTMC(moves, step=self.step, **options)
        if self.has("function", 0.2):
            return self._from_function(pairs, options)
        rates, shared = {a: {} for a in states}, self.has("shared rate", 0.3)
        for k, (a, b) in enumerate(pairs):
            if shared and k % 2 == 0:
                rates[a][b] = (k + 1) / 2 * sj.Rate("lam")
                lam = self.values.setdefault("lam", rng.uniform(0.1, 0.6))
                self.derived[f"rate[{a}->{b}]"] = (k + 1) / 2 * lam
            else:
                rates[a][b] = None
                self.values[f"rate[{a}->{b}]"] = rng.lognormvariate(-0.7, 0.8)
        return sj.CTMC(rates, **options)

    def _from_function(self, pairs, options):
        def rates(level, trend):
            return {pair: level * math.exp(trend * k) / 2 for k, pair in enumerate(pairs, 1)}

        def generator(level, trend):
            return [[rates(level, trend).get((a, b), 0) for b in self.states] for a in self.states]

        theta = {"level": self.rng.uniform(0.5, 2), "trend": self.rng.uniform(-0.2, 0.2)}
        self.values |= theta
        self.derived = {f"rate[{a}->{b}]": rate for (a, b), rate in rates(**theta).items()}
        return sj.CTMC.from_function(
            generator, {"level": 1, "trend": 0}, states=self.states, **options
        )

    def _hidden(self, chain):
        formula = None
        if not self.stationary:
            law, self.initial = self.initial or self._law(self.states), None
            self.values |= {f"initial[{state}]": p for state, p in law.items()}
            formula = self._formula("initial covariates", 0.3)
            self._add_effects([f"initial[{s}]" for s in list(law)[1:]], FORMULAS.get(formula, []))
        self.emission = {}
        if self.held:
            emission = self._column(
                "y", self.rng.choice(["Categorical", "Misclassified", "by state"])
            )
        elif self.has("two outcomes", 0.25):
            self.columns = ["y", "w"]
            emission = [self._column(column) for column in self.columns]
        else:
            emission = self._column("y")
        signal = "held" if self.held else "fresh"
        return sj.HMM(chain, emission, initial_covariates=formula, signal=signal)

    def _column(self, column, family=None):
        rng, states = self.rng, self.states
        prefix = f"{column}." if len(self.columns) > 1 else ""
        formula = None if self.held else self._formula("emission covariates", 0.35)
        columns = FORMULAS.get(formula, [])
        family = family or rng.choice(
            ["Normal", "Poisson", "Gamma", "Categorical", "Misclassified", "by state", "by state"]
        )
        self.features.add(family)

        laws = self.emission[column] = {}

        def numeric(family, owners):
            first, *others = emissions.FAMILIES[family][1].split()
            for name, state in itertools.product([first, *others], owners):
                self.values[f"{prefix}{name}[{state}]"] = rng.uniform(0.7, 3)
            self._add_effects([f"{prefix}{first}[{state}]" for state in owners], columns)
            laws.update(dict.fromkeys(owners, Law(family)))
            return getattr(sj, family)(covariates=formula)

        def finite(shown):
            for state, categories in shown.items():
                names = [f"{prefix}emit[{state}->{y}]" for y in categories]
                self.values |= self._law(names)
                self._add_effects(names[1:], columns)
                laws[state] = Law("Categorical", categories)

        def placed(family, owners):
            if family != "Categorical":
                return numeric(family, owners)
            finite({state: [5, 6] for state in owners})
            return sj.Categorical(categories=[5, 6], covariates=formula)

        if family == "Misclassified":
            errors = {s: [] if s == self.final else [states[k - 1]] for k, s in enumerate(states)}
            finite({state: [state, *errors[state]] for state in states})
            return sj.Misclassified(errors, covariates=formula)
        if family != "by state":
            return placed(family, states)
        choices = ["Categorical"] if self.held else ["Normal", "Gamma", "Poisson"]
        emission = {state: placed(rng.choice(choices), [state]) for state in states[:-1]}
        silent = self.has("silent state", 0.4)
        laws[states[-1]] = None if silent else Law("Constant", DEAD)
        return emission | {states[-1]: None if silent else sj.Constant(DEAD)}

    def _constrained(self, model):
        """Tie and fix some parameters, at the values that they then have."""
        rng = self.rng
        effects = [name for name in self.values if ":" in name]
        rates = [name for name in self.values if name.startswith("rate[") and name.endswith("]")]
        for names in (effects, [name for name in rates if "->" in name and ":" not in name]):
            if len(names) > 1 and self.has("tie", 0.4):
                a, b = rng.sample(names, 2)
                self.values[b] = self.values[a]
                model = model.tie(a, b).with_values({a: self.values[a]})
        return model.fix(rng.choice(list(self.values))) if self.has("fix", 0.4) else model

    def _options(self):
        options = {
            "censored": {CENSORED: self.states[:-1] if len(self.states) > 2 else self.states}
        }
        options["missing"] = [MISSING]
        for name in ("count", "weight", "known"):
            if self.has(name, 0.25):
                options[name] = name
        # A column of numbers cannot also hold the name of a state.
        can_hold_states = "Misclassified" in self.features or not isinstance(self.states[0], str)
        if self.hidden and self.columns == ["y"] and can_hold_states and self.has("verified", 0.25):
            options["verified"] = "verified"
        if self.poisson:
            return options | {"poisson_span": "span"}
        if self.has("repeated", 0.15):
            options["repeated"] = True
        if self.has("continuous", 0.15):
            return options | {"time": "time", "exact": True}
        if self.has("kinds", 0.4):
            options["kind"] = "kind"
        if self.final is not None and self.has("exact entry", 0.6):
            options |= {"exact": [self.final], "known": "known"}
        return options | {"time": "time"}

    def _subject(self, number):
        """Random rows, of which those that the oracle rules out are drawn again."""
        rng, rows, length = self.rng, [], self.rng.randint(1, 5) if number else 5
        constant = {"id": number}
        constant |= {"count": rng.randint(1, 3)} if "count" in self.options else {}
        constant |= {"weight": rng.uniform(0.5, 2)} if "weight" in self.options else {}
        constant |= {"span": rng.uniform(1, 4)} if self.poisson else {}
        for _ in range(30):
            longer = [*rows, constant | self._row(rows)]
            if self.oracle.trellis(self.study, longer, self.poisson).loglik() > -math.inf:
                rows = longer
                last = self.oracle.allowed(self.oracle.look(self.study, rows[-1])[0])
                entered = list(self.oracle.kinds(self.study, rows))[-1] == "entry"
                if len(rows) == length or (entered and last == {self.final}):
                    break
        return rows

    def _row(self, earlier):
        rng, options = self.rng, self.options
        state = rng.choice(self.states[:-1] if len(earlier) < 2 else self.states)
        gap = self.step * rng.randint(1, 3) if self.step else rng.choice([0.25, 1, rng.random()])
        gap = 0 if "repeated" in options and rng.random() < 0.3 else gap
        time = earlier[-1]["time"] + gap if earlier else rng.choice([0, 0, 1.0])
        time = len(earlier) * (self.step or 1) if self.poisson else time
        row = {"time": time, "x": rng.gauss(), "z": rng.random()}
        for column in self.columns:
            unseen = 1 if earlier else 0.5
            choices = [self._outcome(column, state), None, MISSING, CENSORED]
            row[column] = rng.choices(choices, [7, unseen, unseen, unseen])[0]
        if "kind" in options:
            row["kind"] = rng.choice(["snapshot", "entry", "continuous"]) if earlier else "snapshot"
        if "known" in options:
            row["known"] = state if rng.random() < (0.7 if state == self.final else 0.2) else None
        if "verified" in options:
            row["verified"] = rng.random() < 0.3
            row["y"] = state if row["verified"] else row["y"]
        return row

    def _outcome(self, column, state):
        if not self.hidden:
            return state
        law = self.emission[column][state]
        if law is None or law.family == "Constant":
            return law and law.setting
        if law.family == "Categorical":
            return self.rng.choice(law.setting)
        if law.family == "Poisson":
            return self.rng.randint(1, 5)
        return self.rng.uniform(-1 if law.family == "Normal" else 0.1, 4)
