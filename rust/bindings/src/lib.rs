//! `sojourn._core`: converts arrays and errors, and releases the GIL. No mathematics lives here.

mod call;
mod counts;
mod engine;
mod progressive;
mod simulate;

use pyo3::prelude::*;
use sojourn_core::{interrupt, parallel};

#[pyfunction]
fn set_threads(count: usize) {
    parallel::set_threads(count);
}

#[pyfunction]
fn threads() -> usize {
    parallel::threads()
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    interrupt::install(call::signal_is_pending);
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(counts::count_transitions, module)?)?;
    progressive::register(module)?;
    simulate::register(module)?;
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(threads, module)?)?;
    engine::register(module)?;
    Ok(())
}
