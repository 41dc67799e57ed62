//! Results are written into arrays from NumPy, whose allocator asks for huge pages.

use numpy::{
    Element, IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArray3, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use sojourn_core::offsets::Offsets;
use sojourn_core::simulate::paths::{self, Dynamics, Schedule, Simulator};
use sojourn_core::simulate::{Laws, outcomes, steps};

use crate::call::detached;

pub type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// A new array that `fill` writes with the GIL released.
pub fn filled<T: Element + Send>(
    py: Python<'_>,
    length: usize,
    fill: impl FnOnce(&mut [T]) -> sojourn_core::Result<()> + Send,
) -> PyResult<Array<'_, T>> {
    let array = PyArray1::zeros(py, length, false);
    let mut borrowed = array.readwrite();
    let out = borrowed.as_slice_mut()?;
    detached(py, || fill(out))?;
    Ok(array)
}

/// The number of rows that `offsets` claim.
pub fn rows(offsets: &[i64]) -> usize {
    offsets.last().map_or(0, |&end| end.max(0) as usize)
}

type PathArrays<'py> = (Array<'py, i64>, Array<'py, f64>, Array<'py, i32>);

#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
fn simulate_paths<'py>(
    py: Python<'py>,
    sizes: PyReadonlyArray3<f64>,
    targets: PyReadonlyArray2<i32>,
    discrete: bool,
    first: PyReadonlyArray1<i32>,
    starts: PyReadonlyArray1<f64>,
    stretches: PyReadonlyArray1<i64>,
    ends: PyReadonlyArray1<f64>,
    regimes: PyReadonlyArray1<i32>,
    most_jumps: usize,
    limit: usize,
    seed: u64,
) -> PyResult<Option<PathArrays<'py>>> {
    let (states, sizes, targets) = (targets.shape()[0], sizes.as_slice()?, targets.as_slice()?);
    let (first, starts, stretches) = (first.as_slice()?, starts.as_slice()?, stretches.as_slice()?);
    let (ends, regimes) = (ends.as_slice()?, regimes.as_slice()?);
    let dynamics = detached(py, || Dynamics::new(sizes, targets, states, discrete))?;
    let simulator = detached(py, || {
        let stretches = Offsets::new(stretches, ends.len())?;
        let schedule = Schedule {
            first,
            starts,
            stretches,
            ends,
            regimes,
            most_jumps,
        };
        Simulator::new(&dynamics, schedule, seed)
    })?;
    if let Some(room) = simulator.room(limit)
        && let Some(paths) = written(py, room, |t, s| simulator.fill_unmeasured(t, s))?
    {
        return Ok(Some(paths));
    }
    let Some(offsets) = detached(py, || simulator.measure(limit))? else {
        return Ok(None);
    };
    written(py, rows(&offsets), |times, states| {
        simulator.fill(Offsets::new(&offsets, times.len())?, times, states)?;
        Ok(Some(offsets))
    })
}

/// The paths whose times and states `write` puts into `room` rows, if it gives their offsets.
fn written(
    py: Python<'_>,
    room: usize,
    write: impl FnOnce(&mut [f64], &mut [i32]) -> sojourn_core::Result<Option<Vec<i64>>> + Send,
) -> PyResult<Option<PathArrays<'_>>> {
    let (entered, mut offsets) = (PyArray1::zeros(py, room, false), None);
    let mut borrowed = entered.readwrite();
    let states = borrowed.as_slice_mut()?;
    let times = filled(py, room, |times| {
        offsets = write(times, states)?;
        Ok(())
    })?;
    Ok(offsets.map(|offsets| (offsets.into_pyarray(py), times, entered)))
}

#[pyfunction]
fn locate<'py>(
    py: Python<'py>,
    path_offsets: PyReadonlyArray1<i64>,
    path_times: PyReadonlyArray1<f64>,
    offsets: PyReadonlyArray1<i64>,
    times: PyReadonlyArray1<f64>,
) -> PyResult<Array<'py, i64>> {
    let (path_offsets, path_times) = (path_offsets.as_slice()?, path_times.as_slice()?);
    let (offsets, times) = (offsets.as_slice()?, times.as_slice()?);
    filled(py, times.len(), |out| {
        let paths = (Offsets::new(path_offsets, path_times.len())?, path_times);
        paths::locate(out, paths, (Offsets::new(offsets, times.len())?, times))
    })
}

#[pyfunction]
fn walk<'py>(
    py: Python<'py>,
    matrices: PyReadonlyArray3<f64>,
    choices: Option<PyReadonlyArray1<i32>>,
    first: PyReadonlyArray1<i32>,
    offsets: PyReadonlyArray1<i64>,
    seed: u64,
) -> PyResult<Array<'py, i32>> {
    let (states, matrices) = (matrices.shape()[2], matrices.as_slice()?);
    let choices = choices.as_ref().map(|c| c.as_slice()).transpose()?;
    let (first, offsets) = (first.as_slice()?, offsets.as_slice()?);
    filled(py, rows(offsets), |out| {
        let offsets = Offsets::new(offsets, out.len())?;
        steps::walk(out, offsets, first, (matrices, states), choices, seed)
    })
}

#[pyfunction]
fn draw_normal<'py>(
    py: Python<'py>,
    laws: PyReadonlyArray1<i32>,
    mean: PyReadonlyArray1<f64>,
    sd: PyReadonlyArray1<f64>,
    seed: u64,
) -> PyResult<Array<'py, f64>> {
    let (laws, mean, sd) = (laws.as_slice()?, mean.as_slice()?, sd.as_slice()?);
    filled(py, laws.len(), |out| {
        outcomes::normal(out, laws, mean, sd, seed)
    })
}

#[pyfunction]
fn draw_poisson<'py>(
    py: Python<'py>,
    laws: PyReadonlyArray1<i32>,
    mean: PyReadonlyArray1<f64>,
    seed: u64,
) -> PyResult<Array<'py, f64>> {
    let (laws, mean) = (laws.as_slice()?, mean.as_slice()?);
    filled(py, laws.len(), |out| {
        outcomes::poisson(out, laws, mean, seed)
    })
}

#[pyfunction]
fn draw_categorical<'py>(
    py: Python<'py>,
    laws: PyReadonlyArray1<i32>,
    probs: PyReadonlyArray2<f64>,
    seed: u64,
) -> PyResult<Array<'py, i32>> {
    let (rows, width) = (probs.shape()[0], probs.shape()[1]);
    let (laws, probs) = (laws.as_slice()?, probs.as_slice()?);
    filled(py, laws.len(), |out| {
        outcomes::categorical(out, laws, &Laws::new(probs, rows, width)?, seed)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(simulate_paths, module)?)?;
    module.add_function(wrap_pyfunction!(locate, module)?)?;
    module.add_function(wrap_pyfunction!(walk, module)?)?;
    module.add_function(wrap_pyfunction!(draw_normal, module)?)?;
    module.add_function(wrap_pyfunction!(draw_poisson, module)?)?;
    module.add_function(wrap_pyfunction!(draw_categorical, module)?)
}
