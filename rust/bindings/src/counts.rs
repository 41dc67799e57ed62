use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use sojourn_core::counts;
use sojourn_core::offsets::Offsets;

use crate::call::detached;

#[pyfunction]
pub fn count_transitions<'py>(
    py: Python<'py>,
    codes: PyReadonlyArray1<i32>,
    offsets: PyReadonlyArray1<i64>,
    states: usize,
    weights: Option<PyReadonlyArray1<f64>>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (codes, offsets) = (codes.as_slice()?, offsets.as_slice()?);
    let weights = weights.as_ref().map(|w| w.as_slice()).transpose()?;
    let table = detached(py, || {
        counts::transitions(codes, Offsets::new(offsets, codes.len())?, states, weights)
    })?;
    table.into_pyarray(py).reshape([states, states])
}
