//! The hidden chain: its moves, and what is known of the interval before each row.

use std::sync::Arc;

use fearless_simd::prelude::*;

use super::lanes::Lanes;
use super::packed::{Codes, Numbers, Packed, Rows};
use super::vector::{Sparse, Vector, power_of_two, splat};
use crate::{Error, Result};

/// What a row says about the interval that ends at it.
pub mod kind {
    pub const SNAPSHOT: i32 = 0;
    /// The row's state was entered just now, from another one.
    pub const ENTRY: i32 = 1;
    /// No change since the last row, except perhaps one just now.
    pub const CONTINUOUS: i32 = 2;
    /// No change since the last row.
    pub const UNCHANGED: i32 = 3;
    /// A look after an unrecorded exponential time, whose mean is the gap.
    pub const POISSON: i32 = 4;
}

const MOST_STATES: usize = 500;

/// One entry for all rows, or one for each.
#[derive(Clone)]
pub enum Column<T> {
    Constant(T),
    Varying(Arc<Packed<T>>),
}

impl<T: Copy + Into<f64>> Column<T> {
    #[inline(always)]
    pub(super) fn load<S: Simd>(&self, simd: S, cell: usize) -> Vector<S> {
        match self {
            Self::Constant(entry) => splat(simd, (*entry).into()),
            Self::Varying(column) => column.cells[cell].load(simd),
        }
    }

    fn require(&self, lanes: &Lanes, complaint: &str, test: impl Fn(T) -> bool) -> Result<()> {
        match self {
            Self::Constant(entry) if test(*entry) => Ok(()),
            Self::Constant(_) => Err(Error::Data(format!("Every row has {complaint}."))),
            Self::Varying(column) => {
                column.require_lanes(lanes)?;
                column.require(Rows::ExceptFirsts, complaint, |_, _, entry| test(entry))
            }
        }
    }
}

/// A chain's structure. Its values are each move's base, and then the effects.
///
/// A move has the size base · exp(Σ effect · covariate). That is a rate, or in discrete time is
/// divided by the total for its state.
#[derive(Clone)]
pub struct Chain {
    pub states: usize,
    pub discrete: bool,
    /// (from, to). A discrete chain's include staying put, and a state without any absorbs.
    pub moves: Vec<(usize, usize)>,
    /// In discrete time, numbers of steps.
    pub gaps: Column<f64>,
    pub kinds: Column<i32>,
    pub covariates: Vec<Arc<Numbers>>,
    /// (move, covariate)
    pub effects: Vec<(usize, usize)>,
    /// 1 on rows that only cut an interval in two. The most probable path sums over their states.
    pub passing: Option<Arc<Codes>>,
}

impl Chain {
    pub(super) fn validate(&self, lanes: &Lanes) -> Result<()> {
        self.validate_structure()?;
        if self.discrete {
            let whole =
                |gap: f64| (0.0..=power_of_two(53)).contains(&gap) && gap as u64 as f64 == gap;
            let complaint = "a gap that is not a whole number of steps";
            self.gaps.require(lanes, complaint, whole)?;
        } else {
            let complaint = "a negative or non-finite gap";
            let valid = |gap| (0.0..f64::INFINITY).contains(&gap);
            self.gaps.require(lanes, complaint, valid)?;
        }
        let known = |code| match code {
            kind::POISSON => !self.discrete,
            _ => (kind::SNAPSHOT..=kind::UNCHANGED).contains(&code),
        };
        let complaint = "a kind that this chain does not have";
        self.kinds.require(lanes, complaint, known)?;
        (self.passing.iter()).try_for_each(|marks| marks.require_lanes(lanes))?;
        self.covariates.iter().try_for_each(|column| {
            let column = Column::Varying(Arc::clone(column));
            column.require(lanes, "a non-finite covariate", f64::is_finite)
        })
    }

    fn validate_structure(&self) -> Result<()> {
        let d = self.states;
        if !(1..=MOST_STATES).contains(&d) {
            return Err(Error::Model(format!(
                "A chain has from 1 to {MOST_STATES} states, not {d}."
            )));
        }
        let mut seen = vec![false; d * d];
        for &(i, j) in &self.moves {
            let allowed = i < d && j < d && (self.discrete || i != j);
            if !allowed || std::mem::replace(&mut seen[i * d + j], true) {
                return Err(Error::Model(format!(
                    "The move {i}->{j} is repeated, or is not one that this chain can have."
                )));
            }
        }
        let (moves, covariates) = (self.moves.len(), self.covariates.len());
        match (self.effects.iter()).find(|&&(m, c)| m >= moves || c >= covariates) {
            Some((m, c)) => Err(Error::Model(format!(
                "There is no move {m} or no covariate {c} to have an effect."
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn values(&self) -> usize {
        self.moves.len() + self.effects.len()
    }

    /// The sums are each move's flow, each move's exposure, and the gradient in each effect.
    ///
    /// The flow is the gradient in a base if the total for its state were held, and the exposure is
    /// what that total takes away. So base · flow is the expected number of such moves.
    pub(super) fn sums(&self) -> usize {
        self.moves.len() + self.values()
    }

    pub(super) fn pattern(&self) -> Sparse {
        Sparse::new(self.states, &self.moves)
    }

    /// Whether one matrix serves every row.
    pub(super) fn is_uniform(&self) -> bool {
        let constant = matches!(
            (&self.gaps, &self.kinds),
            (Column::Constant(_), Column::Constant(_))
        );
        constant && self.effects.is_empty() && self.passing.is_none()
    }

    /// Whether no interval can hold more than one move.
    pub(super) fn moves_at_most_once(&self) -> bool {
        let watched = matches!(
            self.kinds,
            Column::Constant(kind::CONTINUOUS | kind::UNCHANGED)
        );
        watched || (self.discrete && matches!(self.gaps, Column::Constant(..=1.0)))
    }

    pub(super) fn in_range(&self, values: &[f64]) -> bool {
        values[..self.moves.len()].iter().all(|&base| base >= 0.0)
    }

    pub(super) fn score(
        &self,
        values: &[f64],
        sums: &[f64],
        gradient: &mut [f64],
        information: &mut [f64],
    ) {
        let moves = self.moves.len();
        for m in 0..moves {
            gradient[m] = sums[m] - sums[moves + m];
            information[m] = values[m] * sums[m];
        }
        gradient[moves..].copy_from_slice(&sums[2 * moves..]);
    }
}
