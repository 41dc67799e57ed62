//! Threads that never change a result: work comes in fixed items, and returns in their order.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Result, interrupt};

/// Zero until it is first set or read.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// The pool, and the process that built it: its threads do not survive a `fork`.
static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);

/// Caps the threads at `count`, or at the number of cores if that is lower or `count` is zero.
pub fn set_threads(count: usize) {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let count = if count == 0 { cores } else { count.min(cores) };
    THREADS.store(count, Ordering::Relaxed);
}

/// The number of threads that work is spread over, the caller's included.
pub fn threads() -> usize {
    if THREADS.load(Ordering::Relaxed) == 0 {
        set_threads(0);
    }
    THREADS.load(Ordering::Relaxed)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A pool of `size` threads, or `None` if the system will not start them.
fn pool(size: usize) -> Option<Arc<ThreadPool>> {
    let process = std::process::id();
    let mut slot = lock(&POOL);
    // Dropping a parent's pool would signal threads that do not exist here.
    std::mem::forget(slot.take_if(|(owner, _)| *owner != process));
    slot.take_if(|(_, pool)| pool.current_num_threads() != size);
    if slot.is_none() {
        let built = ThreadPoolBuilder::new().num_threads(size).build().ok()?;
        *slot = Some((process, Arc::new(built)));
    }
    slot.as_ref().map(|(_, pool)| Arc::clone(pool))
}

/// Applies `work` to every item, and returns the results in the items' order.
///
/// Each thread makes one workspace with `workspace`. Pass `spread = false` for a job too small to
/// repay waking a thread. The calling thread works too, and checks for interrupts between items.
pub fn map<I, W, R>(
    items: I,
    spread: bool,
    workspace: impl Fn() -> W + Sync,
    work: impl Fn(&mut W, I::Item) -> R + Sync,
) -> Result<Vec<R>>
where
    I: ExactSizeIterator + Send,
    R: Send,
{
    let count = items.len();
    let queue = Mutex::new(Some(items.enumerate()));
    let done = Mutex::new(Vec::with_capacity(count));
    let drain = |is_caller: bool| -> Result<()> {
        let mut space = None;
        let next = || lock(&queue).as_mut()?.next();
        while let Some((index, item)) = next() {
            let result = work(space.get_or_insert_with(&workspace), item);
            lock(&done).push((index, result));
            if is_caller {
                interrupt::check().inspect_err(|_| *lock(&queue) = None)?;
            }
        }
        Ok(())
    };

    let others = threads() - 1;
    let wanted = spread && others > 0 && count > 1;
    match wanted.then(|| pool(others)).flatten() {
        Some(pool) => pool.in_place_scope(|scope| {
            for _ in 0..others.min(count - 1) {
                scope.spawn(|_| drop(drain(false)));
            }
            drain(true)
        })?,
        None => drain(true)?,
    }

    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_unstable_by_key(|(index, _)| *index);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

/// [`map`] for work that needs no workspace and writes into its item.
pub fn for_each<I: ExactSizeIterator + Send>(
    items: I,
    spread: bool,
    work: impl Fn(I::Item) + Sync,
) -> Result<()> {
    map(items, spread, || (), |(), item| work(item)).map(drop)
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_come_in_the_order_of_the_items() {
        let squares = super::map(0..1000_usize, true, || (), |(), k| k * k).unwrap();
        assert_eq!(squares, (0..1000).map(|k| k * k).collect::<Vec<_>>());
    }
}
