//! The engine's classes. `_core.pyi` documents them.

use std::sync::Arc;

use numpy::ndarray::{Dimension, IntoDimension};
use numpy::{Element, PyArray, PyArray1, PyArray2, PyArrayMethods, PyUntypedArrayMethods};
use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use sojourn_core::engine::{self, Chain, Column, Inputs, Limits, Stopping, kind};

use crate::call::detached;

type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Table<'py> = Bound<'py, PyArray2<f64>>;
type Values<'py> = PyReadonlyArray1<'py, f64>;
type Optional<'py> = Option<PyReadonlyArray2<'py, f64>>;
type Score<'py> = (
    f64,
    Floats<'py>,
    Floats<'py>,
    Option<Table<'py>>,
    Option<Table<'py>>,
);

#[pyclass(frozen, from_py_object, module = "sojourn._core")]
#[derive(Clone)]
struct PackedNumbers(Arc<engine::Numbers>);

#[pyclass(frozen, from_py_object, module = "sojourn._core")]
#[derive(Clone)]
struct PackedCodes(Arc<engine::Codes>);

fn unwrapped(columns: Vec<PackedNumbers>) -> Vec<Arc<engine::Numbers>> {
    columns.into_iter().map(|column| column.0).collect()
}

#[pyclass(frozen, module = "sojourn._core")]
struct Lanes(Arc<engine::Lanes>);

#[pymethods]
impl Lanes {
    #[new]
    fn new(py: Python<'_>, offsets: PyReadonlyArray1<i64>) -> PyResult<Self> {
        let offsets = offsets.as_slice()?;
        detached(py, || engine::Lanes::new(offsets)).map(Self)
    }

    fn pack(&self, py: Python<'_>, column: Values) -> PyResult<PackedNumbers> {
        let column = column.as_slice()?;
        detached(py, || self.0.pack(column)).map(PackedNumbers)
    }

    fn pack_codes(&self, py: Python<'_>, column: PyReadonlyArray1<i32>) -> PyResult<PackedCodes> {
        let column = column.as_slice()?;
        detached(py, || self.0.pack_codes(column)).map(PackedCodes)
    }
}

#[pyclass(frozen, from_py_object, module = "sojourn._core")]
#[derive(Clone)]
struct Term(engine::Term);

#[pymethods]
impl Term {
    #[staticmethod]
    fn normal(
        py: Python<'_>,
        y: PackedNumbers,
        states: Vec<usize>,
        covariates: Vec<PackedNumbers>,
    ) -> PyResult<Self> {
        detached(py, || {
            engine::Term::normal(y.0, states, unwrapped(covariates))
        })
        .map(Self)
    }

    #[staticmethod]
    fn poisson(
        py: Python<'_>,
        y: PackedNumbers,
        states: Vec<usize>,
        covariates: Vec<PackedNumbers>,
    ) -> PyResult<Self> {
        detached(py, || {
            engine::Term::poisson(y.0, states, unwrapped(covariates))
        })
        .map(Self)
    }

    #[staticmethod]
    fn multivariate_normal(
        py: Python<'_>,
        y: Vec<PackedNumbers>,
        states: Vec<usize>,
        covariates: Vec<PackedNumbers>,
    ) -> PyResult<Self> {
        let (y, covariates) = (unwrapped(y), unwrapped(covariates));
        detached(py, || {
            engine::Term::multivariate_normal(y, states, covariates)
        })
        .map(Self)
    }

    #[staticmethod]
    fn categorical(
        py: Python<'_>,
        y: PackedCodes,
        symbols: usize,
        entries: Vec<(usize, usize)>,
    ) -> PyResult<Self> {
        detached(py, || engine::Term::categorical(y.0, symbols, entries)).map(Self)
    }

    #[staticmethod]
    fn allowed(py: Python<'_>, y: PackedCodes, sets: PyReadonlyArray2<bool>) -> PyResult<Self> {
        let sets = sets
            .as_array()
            .outer_iter()
            .map(|set| set.to_vec())
            .collect();
        detached(py, || engine::Term::allowed(y.0, sets)).map(Self)
    }
}

#[derive(FromPyObject)]
enum Gaps {
    Varying(PackedNumbers),
    Constant(f64),
}

#[derive(FromPyObject)]
enum Kinds {
    Varying(PackedCodes),
    Constant(i32),
}

/// An array that `fill` writes without the GIL. NumPy allocates it, and so asks for huge pages.
/// It is not cleared first: `fill` must write every entry.
fn filled<'py, T: Element, D: Dimension, R: Send>(
    py: Python<'py>,
    shape: impl IntoDimension<Dim = D>,
    fill: impl FnOnce(&mut [T]) -> sojourn_core::Result<R> + Send,
) -> PyResult<(Bound<'py, PyArray<T, D>>, R)> {
    static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let arguments = (shape.into_dimension().slice().to_vec(), T::get_dtype(py));
    let array = EMPTY.import(py, "numpy", "empty")?.call1(arguments)?;
    let array = array.cast_into::<PyArray<T, D>>()?;
    let mut writer = array.readwrite();
    let out = writer.as_slice_mut()?;
    let result = detached(py, || fill(out))?;
    Ok((array, result))
}

#[pyclass(frozen, module = "sojourn._core")]
struct Engine(engine::Engine);

impl Engine {
    fn by_row(&self) -> [usize; 2] {
        [self.0.lanes().rows(), self.0.states()]
    }

    fn inputs<'a>(
        &self,
        values: &'a Values,
        block: &'a Optional,
        initial: &'a Optional,
    ) -> PyResult<Inputs<'a>> {
        let rows = |table: &'a PyReadonlyArray2<f64>| {
            if table.is_c_contiguous() && table.shape()[1] == self.0.states() {
                return Ok(table.as_slice()?);
            }
            Err(PyValueError::new_err(
                "A table must be C-contiguous, with a column for each state.",
            ))
        };
        Ok(Inputs {
            values: values.as_slice()?,
            block: block.as_ref().map(rows).transpose()?,
            initial: initial.as_ref().map(rows).transpose()?,
        })
    }
}

#[pymethods]
impl Engine {
    #[new]
    #[pyo3(signature = (lanes, *, states, discrete, moves, gaps, kinds, covariates, effects, weights, terms, passing=None))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by name")]
    fn new(
        lanes: &Bound<'_, Lanes>,
        states: usize,
        discrete: bool,
        moves: Vec<(usize, usize)>,
        gaps: Gaps,
        kinds: Kinds,
        covariates: Vec<PackedNumbers>,
        effects: Vec<(usize, usize)>,
        weights: Option<Values>,
        terms: Vec<Term>,
        passing: Option<PackedCodes>,
    ) -> PyResult<Self> {
        let chain = Chain {
            states,
            discrete,
            moves,
            gaps: match gaps {
                Gaps::Varying(column) => Column::Varying(column.0),
                Gaps::Constant(gap) => Column::Constant(gap),
            },
            kinds: match kinds {
                Kinds::Varying(column) => Column::Varying(column.0),
                Kinds::Constant(kind) => Column::Constant(kind),
            },
            covariates: unwrapped(covariates),
            effects,
            passing: passing.map(|marks| marks.0),
        };
        let (py, lanes) = (lanes.py(), Arc::clone(&lanes.get().0));
        let weights = weights.map(|weights| weights.as_array().to_vec());
        let terms = terms.into_iter().map(|term| term.0).collect();
        detached(py, || engine::Engine::new(lanes, chain, terms, weights)).map(Self)
    }

    #[pyo3(signature = (values, block=None, initial=None))]
    fn loglik(&self, values: Values, block: Optional, initial: Optional) -> PyResult<f64> {
        let inputs = self.inputs(&values, &block, &initial)?;
        detached(values.py(), || self.0.loglik(inputs))
    }

    #[pyo3(signature = (values, block=None, initial=None))]
    fn subject_logliks<'py>(
        &self,
        values: Values<'py>,
        block: Optional,
        initial: Optional,
    ) -> PyResult<Floats<'py>> {
        let (py, inputs) = (values.py(), self.inputs(&values, &block, &initial)?);
        let logliks = detached(py, || self.0.subject_logliks(inputs))?;
        Ok(PyArray::from_vec(py, logliks))
    }

    #[pyo3(signature = (values, block=None, initial=None))]
    fn score<'py>(
        &self,
        values: Values<'py>,
        block: Optional,
        initial: Optional,
    ) -> PyResult<Score<'py>> {
        let (py, inputs) = (values.py(), self.inputs(&values, &block, &initial)?);
        let (by_block, score) = if block.is_some() {
            let (table, score) = filled(py, self.by_row(), |out| self.0.score(inputs, Some(out)))?;
            (Some(table), score)
        } else {
            (None, detached(py, || self.0.score(inputs, None))?)
        };
        let by_subject = [self.0.lanes().subjects(), self.0.states()];
        let by_initial = initial.map(|_| PyArray::from_vec(py, score.initial).reshape(by_subject));
        Ok((
            score.loglik,
            PyArray::from_vec(py, score.gradient),
            PyArray::from_vec(py, score.information),
            by_block,
            by_initial.transpose()?,
        ))
    }

    #[pyo3(signature = (values, block=None, initial=None))]
    fn filter<'py>(
        &self,
        values: Values<'py>,
        block: Optional,
        initial: Optional,
    ) -> PyResult<Table<'py>> {
        let inputs = self.inputs(&values, &block, &initial)?;
        Ok(filled(values.py(), self.by_row(), |out| self.0.filter(inputs, out))?.0)
    }

    #[pyo3(signature = (values, block=None, initial=None))]
    fn smooth<'py>(
        &self,
        values: Values<'py>,
        block: Optional,
        initial: Optional,
    ) -> PyResult<Table<'py>> {
        let inputs = self.inputs(&values, &block, &initial)?;
        Ok(filled(values.py(), self.by_row(), |out| self.0.smooth(inputs, out))?.0)
    }

    #[pyo3(signature = (values, block=None, initial=None))]
    fn viterbi<'py>(
        &self,
        values: Values<'py>,
        block: Optional,
        initial: Optional,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let (rows, inputs) = (
            self.0.lanes().rows(),
            self.inputs(&values, &block, &initial)?,
        );
        Ok(filled(values.py(), rows, |out| self.0.viterbi(inputs, out))?.0)
    }

    fn statistics<'py>(&self, values: Values<'py>) -> PyResult<(f64, Floats<'py>)> {
        let (py, values) = (values.py(), values.as_slice()?);
        let (loglik, sums) = detached(py, || self.0.statistics(values))?;
        Ok((loglik, PyArray::from_vec(py, sums)))
    }

    fn maximise<'py>(
        &self,
        values: Values<'py>,
        sums: Values,
        groups: PyReadonlyArray1<i64>,
        floors: Values,
    ) -> PyResult<Floats<'py>> {
        let (py, values, sums) = (values.py(), values.as_slice()?, sums.as_slice()?);
        let (groups, floors) = (groups.as_slice()?, floors.as_slice()?);
        let next = detached(py, || {
            self.0.maximise(values, sums, Limits { groups, floors })
        })?;
        Ok(PyArray::from_vec(py, next))
    }

    fn em<'py>(
        &self,
        values: Values<'py>,
        groups: PyReadonlyArray1<i64>,
        floors: Values,
        max_iter: usize,
        tol: f64,
        accelerate: bool,
    ) -> PyResult<(Floats<'py>, Option<f64>, usize, bool)> {
        let (py, values) = (values.py(), values.as_slice()?);
        let (groups, floors) = (groups.as_slice()?, floors.as_slice()?);
        let stopping = Stopping {
            max_iter,
            tol,
            accelerate,
        };
        let climb = detached(py, || {
            self.0.em(values, Limits { groups, floors }, stopping)
        })?;
        let values = PyArray::from_vec(py, climb.values);
        Ok((values, climb.loglik, climb.iterations, climb.converged))
    }
}

#[pyfunction]
fn simd_levels() -> Vec<&'static str> {
    engine::simd_levels()
}

#[pyfunction]
fn set_simd_level(level: &str) -> PyResult<()> {
    engine::set_simd_level(level).map_err(|error| PyValueError::new_err(error.to_string()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    if let Some(level) = std::env::var_os("SOJOURN_SIMD").filter(|level| !level.is_empty()) {
        let refusal = |error| PyValueError::new_err(format!("SOJOURN_SIMD: {error}"));
        engine::set_simd_level(&level.to_string_lossy()).map_err(refusal)?;
    }
    module.add("SNAPSHOT", kind::SNAPSHOT)?;
    module.add("ENTRY", kind::ENTRY)?;
    module.add("CONTINUOUS", kind::CONTINUOUS)?;
    module.add("UNCHANGED", kind::UNCHANGED)?;
    module.add("POISSON", kind::POISSON)?;
    module.add_class::<PackedNumbers>()?;
    module.add_class::<PackedCodes>()?;
    module.add_class::<Lanes>()?;
    module.add_class::<Term>()?;
    module.add_class::<Engine>()?;
    module.add_function(wrap_pyfunction!(simd_levels, module)?)?;
    module.add_function(wrap_pyfunction!(set_simd_level, module)?)
}
