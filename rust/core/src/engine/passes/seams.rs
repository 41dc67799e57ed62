//! Joins the pieces of long sequences.
//!
//! Most chains forget: after some rows, their messages no longer depend on where they began. So
//! each piece's messages are guessed from the few rows next to the seam, and all blocks are solved
//! at once. A guess is then checked against the message that the neighbour really sent. Seams that
//! do not hold are mended in order, which is slower but needs no forgetting.

use super::{Ends, Pass, in_parallel, with_parts};
use crate::engine::lanes::{Lanes, Parts, Place};
use crate::engine::vector::{LANES, Lanewise};
use crate::{Result, interrupt};

const SHORTEST_WARM_UP: usize = 16;

struct Seams<'a, 'p, P: Pass> {
    pass: &'a P,
    lanes: &'a Lanes,
    /// By block, the messages that it sends: `start` goes behind, and `end` goes ahead.
    sent: Vec<Ends<P::Cell>>,
    /// By block, the messages from which those were computed; empty until then.
    received: Vec<Ends<P::Cell>>,
    parts: &'a mut [Parts<'p, P::Output>],
    outcomes: Vec<Option<P::Outcome>>,
}

/// Solves every block that has seams.
pub(super) fn solve<P: Pass>(pass: &P, parts: &mut [Parts<P::Output>]) -> Result<Vec<P::Outcome>> {
    let lanes = &*pass.engine().lanes;
    let count = lanes.neighbours.len();
    let (warm_up, message) = probe(pass, lanes);
    let ends = |message: &[P::Cell]| Ends {
        start: message.to_vec(),
        end: message.to_vec(),
    };
    let mut seams = Seams {
        pass,
        lanes,
        sent: vec![ends(&message); count],
        received: vec![ends(&[]); count],
        parts,
        outcomes: (0..count).map(|_| None).collect(),
    };
    if let Some(warm_up) = warm_up {
        seams.guess(warm_up)?;
        // In the second round, a whole piece has served as the warm-up.
        for _ in 0..2 {
            let update = |&block: &usize| seams.update_start(block) | seams.update_end(block);
            let stale: Vec<_> = (0..count).filter(update).collect();
            seams.run(&stale)?;
        }
    }
    seams.mend()?;
    Ok(seams.outcomes.into_iter().flatten().collect())
}

/// How many rows of warm-up should do, if the chain forgets soon enough; and any one message.
fn probe<P: Pass>(pass: &P, lanes: &Lanes) -> (Option<usize>, Vec<P::Cell>) {
    let mut space = pass.engine().pool.lease(|| pass.space());
    let unfinished = lanes
        .blocks
        .iter()
        .take(lanes.neighbours.len())
        .filter(|block| block.unfinished != 0);
    let block = unfinished
        .clone()
        .nth(unfinished.count() / 2)
        .expect("there are seams");
    let end = block.steps();
    let mut warm_up = SHORTEST_WARM_UP;
    let mut message = pass.ahead(&mut space, block, end - warm_up..end, None);
    while 2 * warm_up <= end {
        let better = pass.ahead(&mut space, block, end - 2 * warm_up..end, None);
        if pass.differ_ahead(&message, &better) & block.unfinished == 0 {
            // The margin is for the seams that forget more slowly than these eight.
            return (Some(warm_up + warm_up / 2), better);
        }
        (warm_up, message) = (2 * warm_up, better);
    }
    (None, message)
}

impl<P: Pass> Seams<'_, '_, P> {
    /// Solves the listed blocks from the messages that they have received.
    fn run(&mut self, stale: &[usize]) -> Result<()> {
        let Self {
            pass,
            lanes,
            received,
            ..
        } = self;
        let items = with_parts(pass.engine(), stale, self.parts);
        let solved = in_parallel(*pass, items, |space, (blocks, parts)| {
            let received = Some(&received[blocks.start]);
            let outcome = pass.solve(space, &lanes.blocks[blocks], received, parts);
            (outcome, pass.sent(space))
        })?;
        for (&block, (outcome, sent)) in stale.iter().zip(solved) {
            (self.outcomes[block], self.sent[block]) = (Some(outcome), sent);
        }
        Ok(())
    }

    /// Collects into lanes the message that `pick` chooses from each of `places`.
    fn gather(
        &self,
        block: usize,
        places: &[Option<Place>; LANES],
        pick: impl Fn(&Ends<P::Cell>) -> &Vec<P::Cell>,
    ) -> Vec<P::Cell> {
        let mut message = self.sent[block].end.clone();
        for (lane, place) in places.iter().enumerate() {
            let Some(place) = place else { continue };
            for (cell, source) in message.iter_mut().zip(pick(&self.sent[place.block])) {
                cell.set_lane(lane, source.lane(place.lane));
            }
        }
        message
    }

    fn arriving_at_start(&self, block: usize) -> Vec<P::Cell> {
        self.gather(block, &self.lanes.neighbours[block].before, |sent| {
            &sent.end
        })
    }

    /// Takes in the messages that reach a block's start, if they are news.
    fn update_start(&mut self, block: usize) -> bool {
        let (new, old) = (
            self.arriving_at_start(block),
            &mut self.received[block].start,
        );
        let joined = self.lanes.blocks[block].continued;
        let is_news = old.is_empty() || self.pass.differ_ahead(old, &new) & joined != 0;
        if is_news {
            *old = new;
        }
        is_news
    }

    /// Takes in the messages that reach a block's end, if they are news.
    fn update_end(&mut self, block: usize) -> bool {
        if !self.pass.goes_backward() {
            return false;
        }
        let new = self.gather(block, &self.lanes.neighbours[block].after, |sent| {
            &sent.start
        });
        let (old, ahead) = (&mut self.received[block].end, &self.sent[block].end);
        let joined = self.lanes.blocks[block].unfinished;
        let is_news = old.is_empty() || self.pass.differ_behind(old, &new, ahead) & joined != 0;
        if is_news {
            *old = new;
        }
        is_news
    }

    fn guess(&mut self, warm_up: usize) -> Result<()> {
        let (pass, blocks) = (self.pass, &self.lanes.blocks[..self.sent.len()]);
        let ahead = in_parallel(pass, blocks.iter(), |space, block| {
            let end = block.steps();
            pass.ahead(space, block, end.saturating_sub(warm_up)..end, None)
        })?;
        (self.sent.iter_mut().zip(ahead)).for_each(|(sent, message)| sent.end = message);
        if pass.goes_backward() {
            let behind = in_parallel(pass, blocks.iter().enumerate(), |space, (index, block)| {
                let steps = block.steps().min(warm_up);
                pass.ahead(space, block, 0..steps, Some(&self.arriving_at_start(index)));
                pass.behind(space, block, steps, None)
            })?;
            (self.sent.iter_mut().zip(behind)).for_each(|(sent, message)| sent.start = message);
        }
        Ok(())
    }

    /// Makes every seam hold. Each round over the blocks settles at least one more lane.
    fn mend(&mut self) -> Result<()> {
        let (pass, blocks) = (self.pass, &self.lanes.blocks[..self.sent.len()]);
        let mut is_stale = vec![false; blocks.len()];
        let mut has_news = true;
        while std::mem::take(&mut has_news) {
            for (index, block) in blocks.iter().enumerate() {
                if !self.update_start(index) {
                    continue;
                }
                has_news = true;
                if !pass.goes_backward() {
                    self.run(&[index])?;
                    continue;
                }
                let mut space = pass.engine().pool.lease(|| pass.space());
                let start = Some(&self.received[index].start[..]);
                self.sent[index].end = pass.ahead(&mut space, block, 0..block.steps(), start);
                is_stale[index] = true;
                interrupt::check()?;
            }
        }
        has_news = true;
        while std::mem::take(&mut has_news) {
            for index in (0..blocks.len()).rev() {
                if self.update_end(index) | std::mem::take(&mut is_stale[index]) {
                    has_news = true;
                    self.run(&[index])?;
                }
            }
        }
        Ok(())
    }
}
