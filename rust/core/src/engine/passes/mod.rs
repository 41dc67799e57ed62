//! The passes over the data.

mod forward_backward;
mod max_sum;
mod messages;
mod pool;
mod recursion;
mod seams;
mod sum_product;
mod viterbi;

use std::ops::Range;

use fearless_simd::Simd;

pub use forward_backward::{Goal, Totals, forward_backward};
pub use pool::Pool;
pub use viterbi::viterbi;

use super::Engine;
use super::emission::Emission;
use super::lanes::{Block, Parts};
use super::vector::{BATCH, Lanewise, Vector, splat};
use crate::interrupt::Watch;
use crate::{Error, Result, parallel};

/// An engine with values that are in range.
pub struct Given<'a> {
    pub engine: &'a Engine,
    pub values: &'a [f64],
    pub emission: Emission<'a>,
    /// Each subject's own initial law, `[subject, state]`.
    pub initial: Option<&'a [f64]>,
    /// Present if one block can take long enough to keep the user waiting.
    pub watch: Option<Watch>,
}

impl Given<'_> {
    /// Once this is true, sweeps end early and their results are thrown away.
    #[inline(always)]
    fn is_stopped(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_stopped)
    }

    /// The initial probability of a state in each lane.
    #[inline(always)]
    fn initial<S: Simd>(&self, simd: S, block: &Block, state: usize) -> Vector<S> {
        let Some(laws) = self.initial else {
            return splat(
                simd,
                self.values[self.engine.initial_values().start + state],
            );
        };
        let d = self.engine.chain.states;
        fearless_simd::SimdBase::load_array(
            simd,
            block.pieces.map(|piece| laws[piece.subject * d + state]),
        )
    }

    /// As many steps as keep a tile's buffers in the first-level cache, within reason.
    fn tile_steps(&self) -> usize {
        (128 / BATCH / self.engine.chain.states).clamp(1, 16) * BATCH
    }
}

/// Messages at the two ends of a block's pieces, with an entry for each state.
#[derive(Clone)]
struct Ends<C> {
    start: Vec<C>,
    end: Vec<C>,
}

/// A forward sweep and a backward sweep over a block, between which messages can join pieces.
///
/// The message that goes *ahead* is about a piece's last row, and the one that goes *behind* is
/// about the row before its first. A sweep that is given no message assumes nothing.
trait Pass: Sync {
    type Cell: Lanewise;
    type Space: Send + 'static;
    type Output: Send + Sync;
    type Outcome: Send + Sync;

    fn given(&self) -> &Given<'_>;
    fn space(&self) -> Self::Space;
    fn goes_backward(&self) -> bool;

    fn engine(&self) -> &Engine {
        self.given().engine
    }

    /// Sweeps forward only for the message ahead.
    fn ahead(
        &self,
        space: &mut Self::Space,
        block: &Block,
        steps: Range<usize>,
        start: Option<&[Self::Cell]>,
    ) -> Vec<Self::Cell>;

    /// After a sweep forward over `0..steps`, sweeps back only for the message behind.
    fn behind(
        &self,
        space: &mut Self::Space,
        block: &Block,
        steps: usize,
        end: Option<&[Self::Cell]>,
    ) -> Vec<Self::Cell>;

    /// Does the real work. `parts` is empty if there is no output by row.
    fn solve(
        &self,
        space: &mut Self::Space,
        blocks: &[Block],
        received: Option<&Ends<Self::Cell>>,
        parts: &mut [Parts<Self::Output>],
    ) -> Self::Outcome;

    /// The messages from the block last solved.
    fn sent(&self, space: &Self::Space) -> Ends<Self::Cell>;

    /// A bit for each lane in which two messages ahead differ by more than rounding.
    fn differ_ahead(&self, a: &[Self::Cell], b: &[Self::Cell]) -> u8;

    /// The same for two messages behind, given the message ahead at that seam.
    fn differ_behind(&self, a: &[Self::Cell], b: &[Self::Cell], ahead: &[Self::Cell]) -> u8;
}

/// Applies `work` to each item, with a workspace for each thread.
fn in_parallel<P: Pass, I: ExactSizeIterator + Send, R: Send>(
    pass: &P,
    items: I,
    work: impl Fn(&mut P::Space, I::Item) -> R + Sync,
) -> Result<Vec<R>> {
    let engine = pass.engine();
    let space = || engine.pool.lease(|| pass.space());
    let results = parallel::map(items, engine.is_large, space, |space, item| {
        work(space, item)
    })?;
    match pass.given().is_stopped() {
        true => Err(Error::Interrupted),
        false => Ok(results),
    }
}

/// Solves the listed chunks, which are in order and include all or none of those with seams.
fn solve<P: Pass>(
    pass: &P,
    chunks: &[usize],
    parts: &mut [Parts<P::Output>],
) -> Result<Vec<P::Outcome>> {
    let engine = pass.engine();
    let seamed = chunks.partition_point(|&chunk| chunk < engine.lanes.neighbours.len());
    let mut outcomes = if seamed > 0 {
        seams::solve(pass, parts)?
    } else {
        Vec::new()
    };
    let items = with_parts(engine, &chunks[seamed..], parts);
    outcomes.extend(in_parallel(pass, items, |space, (blocks, parts)| {
        pass.solve(space, &engine.lanes.blocks[blocks], None, parts)
    })?);
    Ok(outcomes)
}

/// The blocks of each listed chunk, with their parts of the output if there is one.
fn with_parts<'a, T>(
    engine: &Engine,
    chunks: &[usize],
    mut parts: &'a mut [T],
) -> impl ExactSizeIterator<Item = (Range<usize>, &'a mut [T])> {
    let mut taken = 0;
    chunks.iter().map(move |&chunk| {
        let blocks = engine.chunks[chunk].clone();
        let reached = parts.split_off_mut(..blocks.end - taken);
        let own = reached.map(|reached| &mut reached[blocks.start - taken..]);
        taken = blocks.end;
        (blocks, own.unwrap_or_default())
    })
}

/// Evaluates `$body` with the shape `Small<$d>` if `$d` is one of the sizes, and else `$other`.
macro_rules! by_size {
    ($d:expr, [$($size:literal),*], |$shape:ident| $body:expr, $other:expr) => {
        match $d {
            $($size => {
                let $shape = $crate::engine::vector::Small::<$size>;
                $body
            })*
            _ => $other,
        }
    };
}

use by_size;

/// Whether loops are worth compiling for each small number of states. On x86-64 the baseline
/// serves only very old machines.
const fn unrolls<S: Simd>() -> bool {
    !cfg!(target_arch = "x86_64") || <S::f64s as fearless_simd::SimdBase<S>>::LEN > 2
}
