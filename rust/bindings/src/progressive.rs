use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use sojourn_core::offsets::Offsets;
use sojourn_core::progressive::two_state::TwoState;
use sojourn_core::progressive::{self, blocks};

use crate::simulate::{Array, filled, rows};

#[pyfunction]
fn two_state_offsets(
    py: Python<'_>,
    stay: f64,
    miss: [f64; 2],
    subjects: usize,
    seed: u64,
) -> PyResult<Array<'_, i64>> {
    filled(py, subjects + 1, |offsets| {
        TwoState { stay, miss, seed }.measure_uncensored(offsets)
    })
}

#[pyfunction]
fn two_state_looks<'py>(
    py: Python<'py>,
    stay: f64,
    miss: [f64; 2],
    offsets: PyReadonlyArray1<i64>,
    censored: bool,
    seed: u64,
) -> PyResult<Array<'py, u8>> {
    let offsets = offsets.as_slice()?;
    filled(py, rows(offsets), |out| {
        let offsets = Offsets::new(offsets, out.len())?;
        TwoState { stay, miss, seed }.fill(out, offsets, censored)
    })
}

#[pyfunction]
fn tabulate_blocks<'py>(
    py: Python<'py>,
    looks: PyReadonlyArray1<u8>,
    offsets: PyReadonlyArray1<i64>,
) -> PyResult<(Array<'py, i32>, Bound<'py, PyArray2<i64>>)> {
    let (looks, offsets) = (looks.as_slice()?, offsets.as_slice()?);
    let mut table = Vec::new();
    let rows = filled(py, offsets.len().saturating_sub(1), |rows| {
        table = blocks::tabulate(rows, looks, Offsets::new(offsets, looks.len())?);
        Ok(())
    })?;
    let cells = table
        .iter()
        .flat_map(|&(block, count)| block.lengths().map(i64::from).into_iter().chain([count]));
    let cells = cells.collect::<Vec<_>>().into_pyarray(py);
    Ok((rows, cells.reshape([table.len(), 6])?))
}

#[pyfunction]
fn reconstruct<'py>(
    py: Python<'py>,
    looks: PyReadonlyArray1<i32>,
    offsets: PyReadonlyArray1<i64>,
    last: i32,
) -> PyResult<(Array<'py, i32>, Option<usize>)> {
    let (looks, offsets) = (looks.as_slice()?, offsets.as_slice()?);
    let mut impossible = None;
    let states = filled(py, looks.len(), |out| {
        out.copy_from_slice(looks);
        impossible = progressive::reconstruct(out, Offsets::new(offsets, looks.len())?, last).err();
        Ok(())
    })?;
    Ok((states, impossible))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(two_state_offsets, module)?)?;
    module.add_function(wrap_pyfunction!(two_state_looks, module)?)?;
    module.add_function(wrap_pyfunction!(tabulate_blocks, module)?)?;
    module.add_function(wrap_pyfunction!(reconstruct, module)?)
}
