//! The algorithms of `sojourn`: everything that runs once for each row of data.

pub mod counts;
pub mod engine;
mod error;
pub mod interrupt;
pub mod offsets;
pub mod parallel;
pub mod progressive;
pub mod simulate;

pub use error::{Error, Result};
