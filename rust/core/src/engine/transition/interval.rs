//! The operator of one interval in each lane, and its derivative in the chain's values.
//!
//! Every kind of row is a *travel*, in which the chain moves freely, followed by an *ending*: a
//! wait without a change, and then perhaps one move. Either part may be the identity. In discrete
//! time the ending takes the last step, and the travel or the wait all the others.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::ladder::Ladder;
use super::series::{Moves, Series};
use crate::engine::chain::{Chain, kind};
use crate::engine::vector::{Mask, Number, Shape, Vector, each, exp, only, power_of_two, splat};

/// Rates that would move more often than this in one gap are out of range.
const MOST_MOVES: f64 = power_of_two(64);

/// A longer Poisson series would start with a weight that underflows.
const MOST_TERMS: f64 = 700.0;

/// A chain, its values, and where its moves lie in a matrix of some shape.
pub struct Setting<'a, H> {
    pub chain: &'a Chain,
    pub values: &'a [f64],
    pub slots: &'a Slots<H>,
}

pub struct Slots<H> {
    pub shape: H,
    moves: Vec<usize>,
    diagonal: Vec<usize>,
    /// The (position among the values, covariate) of each effect on each move.
    effects: Vec<Vec<(usize, usize)>>,
    /// The chance that a state keeps without any move: 1 if a discrete chain gives it none.
    inert: Vec<f64>,
}

impl<H: Shape> Slots<H> {
    pub fn new(chain: &Chain, shape: H) -> Self {
        let mut effects = vec![Vec::new(); chain.moves.len()];
        for (k, &(m, covariate)) in chain.effects.iter().enumerate() {
            effects[m].push((chain.moves.len() + k, covariate));
        }
        let mut inert = vec![f64::from(chain.discrete); chain.states];
        for &(i, _) in &chain.moves {
            inert[i] = 0.0;
        }
        Self {
            moves: chain.moves.iter().map(|&(i, j)| shape.slot(i, j)).collect(),
            diagonal: (0..chain.states).map(|i| shape.slot(i, i)).collect(),
            shape,
            effects,
            inert,
        }
    }
}

/// Derivatives in the parts of an interval's operator, until `settle` turns them into sums.
pub struct Ledger<S: Simd, N> {
    travel: Vec<N>,
    ending: Vec<N>,
    /// For each state, the weight of the paths that wait in it.
    waited: Vec<Vector<S>>,
    exposures: Vec<Vector<S>>,
    scratch: Vec<N>,
    /// As [`Chain::sums`], by lane.
    sums: Vec<Vector<S>>,
}

impl<S: Simd, N: Number<S>> Ledger<S, N> {
    pub fn new(simd: S, chain: &Chain, shape: &impl Shape) -> Self {
        let (zero, nothing) = (N::constant(simd, 0.0), splat(simd, 0.0));
        Self {
            travel: vec![zero; shape.slots()],
            ending: vec![zero; chain.moves.len()],
            waited: vec![nothing; chain.states],
            exposures: vec![nothing; chain.states],
            scratch: vec![zero; 2 * chain.states],
            sums: vec![nothing; chain.sums()],
        }
    }

    /// Adds the settled sums to `totals`, and starts again from zero.
    #[simd]
    pub fn drain(&mut self, simd: S, totals: &mut [f64]) {
        for (total, sum) in totals.iter_mut().zip(&mut self.sums) {
            *total += std::mem::replace(sum, splat(simd, 0.0)).reduce_sum();
        }
    }
}

#[derive(Clone, Copy)]
enum Travel<S: Simd> {
    None,
    Series(Moves<S>),
    /// With the law for its lowest rung.
    Ladder(Moves<S>),
}

#[derive(Clone, Copy)]
struct Ending<S: Simd> {
    wait: Vector<S>,
    /// The lanes in which the last instant or step may bring a change.
    changes: Mask<S>,
    /// Those in which it may bring none.
    stays: Mask<S>,
}

pub struct Interval<S: Simd, N> {
    cell: usize,
    active: Mask<S>,
    /// For each move, its size over its base.
    multipliers: Vec<Vector<S>>,
    /// For each state, the total size of the moves that leave it.
    exits: Vec<Vector<S>>,
    /// For each state, the size of staying put.
    stays: Vec<Vector<S>>,

    travel: Travel<S>,
    /// The stochastic matrix whose powers make the travel, and its derivative in a move's size.
    walk: Vec<N>,
    slope: N,
    series: Series<N>,
    ladder: Ladder<N>,

    ending: Option<Ending<S>>,
    /// For each state, the chance of lasting through the wait.
    survival: Vec<N>,
    finish: Vec<N>,
    /// The last vector to be advanced, between the travel and the ending.
    travelled: Vec<N>,
}

impl<S: Simd, N: Number<S>> Interval<S, N> {
    pub fn new(simd: S, chain: &Chain, shape: &impl Shape) -> Self {
        let (zero, nothing) = (N::constant(simd, 0.0), splat(simd, 0.0));
        Self {
            cell: 0,
            active: Mask::splat(simd, false),
            multipliers: vec![nothing; chain.moves.len()],
            exits: vec![nothing; chain.states],
            stays: vec![nothing; chain.states],
            travel: Travel::None,
            walk: vec![zero; shape.slots()],
            slope: zero,
            series: Series::new(),
            ladder: Ladder::new(chain.states),
            ending: None,
            survival: vec![zero; chain.states],
            finish: vec![zero; shape.slots()],
            travelled: vec![zero; chain.states],
        }
    }

    /// Builds the operator for one cell of the packed columns. It is the identity in lanes that
    /// are not `active`, and zero where the values are out of range.
    #[simd]
    pub fn prepare<H: Shape>(
        &mut self,
        simd: S,
        setting: &Setting<H>,
        (cell, active): (usize, Mask<S>),
        ledger: &mut Ledger<S, N>,
    ) {
        let chain = setting.chain;
        (self.cell, self.active) = (cell, active);
        let gap = only(active, chain.gaps.load(simd, cell));
        let kinds = only(active, chain.kinds.load(simd, cell));
        let (sound, fastest) = self.size_moves(simd, setting, gap);
        let gap = only(sound, gap);

        let entry = kinds.simd_eq(f64::from(kind::ENTRY));
        let continuous = kinds.simd_eq(f64::from(kind::CONTINUOUS));
        let unchanged = kinds.simd_eq(f64::from(kind::UNCHANGED));
        let waits = continuous | unchanged;
        let (span, changes, stays) = if chain.discrete {
            let steps = gap.simd_gt(0.0);
            ((gap - 1.0).max(0.0), steps & !unchanged, steps & !entry)
        } else {
            (gap, entry | continuous, !entry)
        };

        let poisson = kinds.simd_eq(f64::from(kind::POISSON));
        self.prepare_travel(simd, setting, only(!waits, span), (fastest, poisson));
        if let Travel::Ladder(lowest) = self.travel {
            self.build_ladder(simd, &setting.slots.shape, &lowest, ledger);
        }
        self.ending = None;
        if chain.discrete || (entry | waits | !sound).any_true() {
            let ending = Ending {
                wait: only(waits, span),
                changes: changes & sound,
                stays: stays & sound,
            };
            self.prepare_ending(simd, setting, ending, gap.simd_eq(0.0) & sound);
        }
    }

    /// Returns the lanes in which the sizes are in range, and each lane's largest exit.
    #[inline(always)]
    fn size_moves<H: Shape>(
        &mut self,
        simd: S,
        Setting {
            chain,
            values,
            slots,
        }: &Setting<H>,
        gap: Vector<S>,
    ) -> (Mask<S>, Vector<S>) {
        let d = slots.shape.states();
        let (exits, stays) = (&mut self.exits[..d], &mut self.stays[..d]);
        for i in 0..d {
            (exits[i], stays[i]) = (splat(simd, 0.0), splat(simd, slots.inert[i]));
        }
        for (m, &(i, j)) in chain.moves.iter().enumerate() {
            let mut multiplier = splat(simd, 1.0);
            if !slots.effects[m].is_empty() {
                let mut linear = splat(simd, 0.0);
                for &(effect, covariate) in &slots.effects[m] {
                    let x = chain.covariates[covariate].cells[self.cell].load(simd);
                    linear = x.mul_add(values[effect], linear);
                }
                multiplier = exp(only(self.active, linear));
            }
            self.multipliers[m] = multiplier;
            let total = if i == j { &mut stays[i] } else { &mut exits[i] };
            *total = multiplier.mul_add(values[m], *total);
        }

        let (mut sound, mut fastest) = (Mask::splat(simd, true), splat(simd, 0.0));
        for i in 0..d {
            let total = exits[i] + stays[i];
            sound &= total.simd_lt(f64::INFINITY);
            sound &= match chain.discrete {
                true => total.simd_ge(f64::MIN_POSITIVE),
                false => (total * gap).simd_le(MOST_MOVES),
            };
            fastest = fastest.max(total);
        }
        if chain.discrete {
            // The survival is free to hold the totals' inverses, since it is filled in later.
            for i in 0..d {
                let inverse = only(sound, (exits[i] + stays[i]).recip());
                (exits[i], stays[i]) = (exits[i] * inverse, stays[i] * inverse);
                self.survival[i] = N::new(inverse);
            }
            for (multiplier, &(i, _)) in self.multipliers.iter_mut().zip(&chain.moves) {
                *multiplier *= self.survival[i].value();
            }
        }
        if sound.any_false() {
            for sizes in [&mut self.multipliers[..], exits, stays] {
                for size in sizes {
                    *size = only(sound, *size);
                }
            }
        }
        (sound, only(sound, fastest))
    }

    #[inline(always)]
    fn prepare_travel<H: Shape>(
        &mut self,
        simd: S,
        Setting {
            chain,
            values,
            slots,
        }: &Setting<H>,
        span: Vector<S>,
        (fastest, unrecorded): (Vector<S>, Mask<S>),
    ) {
        let travels = span.simd_gt(0.0);
        if travels.all_false() {
            self.travel = Travel::None;
            return;
        }
        let d = slots.shape.states();
        let nothing = splat(simd, 0.0);
        let mut moves = Moves {
            poisson: nothing,
            geometric: nothing,
            fixed: span,
        };
        if chain.discrete {
            self.slope = N::constant(simd, 1.0);
            for (&slot, &stay) in slots.diagonal.iter().zip(&self.stays) {
                self.walk[slot] = N::new(stay);
            }
        } else {
            // Uniformisation: P = I + A · span / mean, for any mean that leaves it non-negative.
            let mean = (fastest * span).max(power_of_two(-100));
            let inverse = mean.recip();
            self.slope = N::new(span) * N::new(inverse);
            for (&slot, &exit) in slots.diagonal.iter().zip(&self.exits[..d]) {
                self.walk[slot] = N::new((mean - exit * span) * inverse);
            }
            moves.poisson = only(travels & !unrecorded, mean);
            moves.geometric = only(travels & unrecorded, mean);
            moves.fixed = only(travels, splat(simd, -1.0));
        }
        for ((&slot, &multiplier), &base) in slots.moves.iter().zip(&self.multipliers).zip(*values)
        {
            self.walk[slot] = N::new(multiplier * base) * self.slope;
        }
        // A ladder costs about as much as one short series for each state.
        self.travel = if moves.terms() <= (32.0 * (d + 1) as f64).min(MOST_TERMS) {
            Travel::Series(moves)
        } else {
            Travel::Ladder(self.ladder.plan(simd, &moves))
        };
    }

    fn build_ladder(
        &mut self,
        simd: S,
        shape: &impl Shape,
        lowest: &Moves<S>,
        ledger: &mut Ledger<S, N>,
    ) {
        for i in 0..shape.states() {
            let row = self.ladder.base_row(i);
            row[i] = N::constant(simd, 1.0);
            (self.series).advance(simd, (shape, &self.walk), lowest, row, &mut ledger.scratch);
        }
        self.ladder.build(simd);
    }

    #[inline(always)]
    fn prepare_ending<H: Shape>(
        &mut self,
        simd: S,
        Setting {
            chain,
            values,
            slots,
        }: &Setting<H>,
        ending: Ending<S>,
        instant: Mask<S>,
    ) {
        self.ending = Some(ending);
        let one = N::constant(simd, 1.0);
        let waits = ending.wait.simd_gt(0.0);
        for (i, &slot) in slots.diagonal.iter().enumerate() {
            self.survival[i] = one;
            if waits.any_true() {
                let ln_rate = match chain.discrete {
                    true => ln_complement(self.exits[i], self.stays[i]),
                    false => -self.exits[i],
                };
                self.survival[i] = N::exp(only(waits, ln_rate * ending.wait));
            }
            self.finish[slot] = self.survival[i].only(ending.stays);
            if chain.discrete {
                let stay = self.finish[slot] * N::new(self.stays[i]);
                self.finish[slot] = N::select(instant, one, stay);
            }
        }
        for (m, &(i, j)) in chain.moves.iter().enumerate() {
            if i != j {
                let size = only(ending.changes, self.multipliers[m] * values[m]);
                self.finish[slots.moves[m]] = self.survival[i] * N::new(size);
            }
        }
    }

    /// to = from · operator
    #[simd]
    pub fn advance<H: Shape>(
        &mut self,
        simd: S,
        shape: &H,
        (from, to): (&[N], &mut [N]),
        ledger: &mut Ledger<S, N>,
    ) {
        let d = shape.states();
        let travelled = &mut self.travelled[..d];
        travelled.copy_from_slice(&from[..d]);
        match &self.travel {
            Travel::None => {}
            Travel::Series(moves) => {
                let walk = (shape, &self.walk[..]);
                (self.series).advance(simd, walk, moves, travelled, &mut ledger.scratch);
            }
            Travel::Ladder(_) => self.ladder.advance(simd, travelled),
        }
        match self.ending {
            Some(_) => shape.advance(simd, (&self.finish, |entry| entry), travelled, to),
            None => to[..d].copy_from_slice(travelled),
        }
    }

    /// to = operator · from. With `count`, the derivative of the product with the vector last
    /// advanced goes into the ledger.
    #[simd]
    pub fn retreat<H: Shape>(
        &mut self,
        simd: S,
        Setting { chain, slots, .. }: &Setting<H>,
        (from, to): (&[N], &mut [N]),
        ledger: &mut Ledger<S, N>,
        count: bool,
    ) {
        let shape = &slots.shape;
        let d = shape.states();
        let (from, to) = (&from[..d], &mut to[..d]);
        match self.ending {
            Some(_) => shape.retreat(simd, (&self.finish, |entry| entry), from, to),
            None => to.copy_from_slice(from),
        }
        if count && self.ending.is_some() {
            for (sum, &(i, j)) in ledger.ending.iter_mut().zip(&chain.moves) {
                *sum = self.travelled[i].mul_add(from[j], *sum);
            }
            for (i, &onward) in to.iter().enumerate() {
                ledger.waited[i] += (self.travelled[i] * onward).value();
            }
        }
        match self.travel {
            Travel::None => {}
            Travel::Series(_) => {
                let gradient = count.then_some(&mut ledger.travel[..]);
                (self.series).retreat(simd, (shape, &self.walk), to, &mut ledger.scratch, gradient);
            }
            Travel::Ladder(_) => self.ladder.retreat(simd, to, count),
        }
    }

    fn descend_ladder(
        &mut self,
        simd: S,
        shape: &impl Shape,
        lowest: &Moves<S>,
        ledger: &mut Ledger<S, N>,
    ) {
        let (d, walk) = (shape.states(), (shape, &self.walk[..]));
        for (i, row) in self.ladder.descend(simd).chunks_mut(d).enumerate() {
            let unit = &mut self.travelled;
            unit.fill(N::constant(simd, 0.0));
            unit[i] = N::constant(simd, 1.0);
            (self.series).advance(simd, walk, lowest, unit, &mut ledger.scratch);
            let gradient = Some(&mut ledger.travel[..]);
            (self.series).retreat(simd, walk, row, &mut ledger.scratch, gradient);
        }
    }

    /// Turns what `retreat` counted into the chain's sums.
    #[simd]
    pub fn settle<H: Shape>(
        &mut self,
        simd: S,
        Setting {
            chain,
            values,
            slots,
        }: &Setting<H>,
        ledger: &mut Ledger<S, N>,
    ) {
        if let Travel::Ladder(lowest) = self.travel {
            self.descend_ladder(simd, &slots.shape, &lowest, ledger);
        }
        let (zero, nothing) = (N::constant(simd, 0.0), splat(simd, 0.0));
        let wait = self.ending.map_or(nothing, |ending| ending.wait);
        for (i, &slot) in slots.diagonal.iter().enumerate() {
            ledger.waited[i] *= wait;
            ledger.exposures[i] = match chain.discrete {
                true => nothing,
                false => (ledger.travel[slot] * self.slope).value() + ledger.waited[i],
            };
        }

        let moves = chain.moves.len();
        for (m, &(i, j)) in chain.moves.iter().enumerate() {
            let mut by_size = ledger.travel[slots.moves[m]] * self.slope;
            if let Some(ending) = &self.ending {
                let open = if i == j { ending.stays } else { ending.changes };
                by_size = ledger.ending[m].mul_add(self.survival[i].only(open), by_size);
            }
            if i == j && wait.simd_gt(0.0).any_true() {
                let stay = self.stays[i];
                by_size = by_size + N::new(only(stay.simd_gt(0.0), ledger.waited[i] / stay));
            }
            // Only the flow of a move whose base is zero can reach this bound.
            let flow = (by_size * N::new(self.multipliers[m])).value().min(1e300);
            ledger.ending[m] = N::new(flow);
            if chain.discrete {
                ledger.exposures[i] = flow.mul_add(values[m], ledger.exposures[i]);
            }
        }
        for (m, &(i, _)) in chain.moves.iter().enumerate() {
            let flow = std::mem::replace(&mut ledger.ending[m], zero).value();
            let exposure = ledger.exposures[i] * self.multipliers[m];
            ledger.sums[m] += flow;
            ledger.sums[moves + m] += exposure;
            for &(effect, covariate) in &slots.effects[m] {
                let x = only(
                    self.active,
                    chain.covariates[covariate].cells[self.cell].load(simd),
                );
                let sum = &mut ledger.sums[moves + effect];
                *sum = ((flow - exposure) * values[m]).mul_add(x, *sum);
            }
        }
        ledger.travel[..slots.shape.slots()].fill(zero);
        ledger.waited[..slots.shape.states()].fill(nothing);
    }
}

/// ln(stay), from whichever of two complementary probabilities holds it more accurately.
#[simd]
fn ln_complement<S: Simd>(leave: Vector<S>, stay: Vector<S>) -> Vector<S> {
    let near_one = each(leave, |leave| (-leave).ln_1p());
    leave.simd_lt(0.5).select(near_one, each(stay, f64::ln))
}
