//! One independent outcome for each row, from the law that the row names.

use rand::Rng;
use rand_distr::{Distribution, Normal, Poisson};

use super::{Laws, ROWS_TO_SPREAD, Stream, check_indices, stream};
use crate::{Error, Result, parallel};

const ROWS_PER_STREAM: usize = 8192;

fn fill<T: Send>(
    out: &mut [T],
    laws: &[i32],
    count: usize,
    seed: u64,
    draw: impl Fn(usize, &mut Stream) -> T + Sync,
) -> Result<()> {
    check_indices(laws, out.len(), count, "laws")?;
    let runs = out
        .chunks_mut(ROWS_PER_STREAM)
        .zip(laws.chunks(ROWS_PER_STREAM));
    let spread = laws.len() > ROWS_TO_SPREAD;
    parallel::for_each(runs.enumerate(), spread, |(index, (out, laws))| {
        let mut stream = stream(seed, index);
        for (value, &law) in out.iter_mut().zip(laws) {
            *value = draw(law as usize, &mut stream);
        }
    })
}

pub fn normal(out: &mut [f64], laws: &[i32], mean: &[f64], sd: &[f64], seed: u64) -> Result<()> {
    let table: Vec<_> = (mean.iter().zip(sd))
        .map(|(&mean, &sd)| Normal::new(mean, sd))
        .collect::<std::result::Result<_, _>>()
        .map_err(|error| Error::Model(format!("Cannot draw a Normal outcome: {error}.")))?;
    fill(out, laws, table.len(), seed, |law, stream| {
        table[law].sample(stream)
    })
}

pub fn poisson(out: &mut [f64], laws: &[i32], mean: &[f64], seed: u64) -> Result<()> {
    // `Poisson` refuses a mean of zero.
    let table: Vec<_> = (mean.iter())
        .map(|&mean| (mean != 0.0).then(|| Poisson::new(mean)).transpose())
        .collect::<std::result::Result<_, _>>()
        .map_err(|error| Error::Model(format!("Cannot draw a Poisson outcome: {error}.")))?;
    fill(out, laws, table.len(), seed, |law, stream| {
        table[law].as_ref().map_or(0.0, |law| law.sample(stream))
    })
}

pub fn categorical(out: &mut [i32], laws: &[i32], table: &Laws, seed: u64) -> Result<()> {
    fill(out, laws, table.rows(), seed, |law, stream| {
        table.matrix(0).draw(law, stream.next_u64()) as i32
    })
}
