//! The algorithms of `sojourn`: everything that runs once for each row of data.

pub mod counts;
mod error;
pub mod interrupt;
pub mod offsets;
pub mod parallel;

pub use error::{Error, Result};
