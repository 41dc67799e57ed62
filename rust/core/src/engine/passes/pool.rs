//! Workspaces kept between calls, since a fit makes many and fresh memory is slow to touch.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub struct Pool(Mutex<Vec<Box<dyn Any + Send>>>);

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<Box<dyn Any + Send>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An idle workspace of the right type, or a new one.
    pub fn lease<T: Any + Send>(&self, make: impl FnOnce() -> T) -> Lease<'_, T> {
        let found = self.idle().extract_if(.., |space| space.is::<T>()).next();
        let found = found.and_then(|space| space.downcast().ok());
        Lease {
            pool: self,
            space: Some(found.unwrap_or_else(|| Box::new(make()))),
        }
    }
}

/// Returns its workspace to the pool when it is dropped.
pub struct Lease<'a, T: Any + Send> {
    pool: &'a Pool,
    space: Option<Box<T>>,
}

impl<T: Any + Send> Deref for Lease<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.space
            .as_ref()
            .expect("only `drop` takes the workspace")
    }
}

impl<T: Any + Send> DerefMut for Lease<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.space
            .as_mut()
            .expect("only `drop` takes the workspace")
    }
}

impl<T: Any + Send> Drop for Lease<'_, T> {
    fn drop(&mut self) {
        if let Some(space) = self.space.take() {
            self.pool.idle().push(space);
        }
    }
}
