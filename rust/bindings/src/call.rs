//! The one way into the core: without the GIL, and with its errors as Python exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::PyRuntimeError;
use pyo3::import_exception;
use pyo3::prelude::*;
use sojourn_core::Error;

import_exception!(sojourn.errors, DataError);
import_exception!(sojourn.errors, ModelError);

/// Runs Python's signal handlers. An exception from one is left pending for [`detached`].
pub fn signal_is_pending() -> bool {
    Python::attach(|py| py.check_signals().map_err(|e| e.restore(py)).is_err())
}

/// Runs `work` with the GIL released.
pub fn detached<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> sojourn_core::Result<T> + Send,
) -> PyResult<T> {
    let outcome = py
        .detach(|| catch_unwind(AssertUnwindSafe(work)).ok())
        .ok_or_else(|| PyRuntimeError::new_err("internal error in sojourn; please report it"))?;
    outcome.map_err(|error| match error {
        Error::Data(message) => DataError::new_err(message),
        Error::Model(message) => ModelError::new_err(message),
        Error::Interrupted => PyErr::fetch(py),
    })
}
