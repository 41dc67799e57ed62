//! The algorithms of `sojourn`: everything that runs once for each row of data.

mod error;
pub mod interrupt;
pub mod parallel;

pub use error::{Error, Result};
