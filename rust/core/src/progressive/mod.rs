//! Progressive chains with missed looks. States count from 1, and a missed look is 0.

pub mod blocks;
pub mod two_state;

use crate::offsets::Offsets;

/// Fills in the missed looks that the order of the states forces: those between two sightings of
/// one state, before a sighting of the first, or after one of the `last`.
///
/// Fails with the first subject that goes back to an earlier state.
pub fn reconstruct(looks: &mut [i32], offsets: Offsets, last: i32) -> Result<(), usize> {
    for (subject, rows) in offsets.iter().enumerate() {
        let looks = &mut looks[rows];
        let (mut state, mut gap) = (1, 0);
        for look in 0..looks.len() {
            match looks[look] {
                0 => continue,
                seen if seen < state => return Err(subject),
                seen if seen == state => looks[gap..look].fill(state),
                seen => state = seen,
            }
            gap = look + 1;
        }
        if state == last {
            looks[gap..].fill(last);
        }
    }
    Ok(())
}
