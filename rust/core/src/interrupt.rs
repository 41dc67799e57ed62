//! Lets the host stop long work, as on Ctrl-C.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// Asking may have to wait for the host's lock, so it is done only this often.
const INTERVAL: Duration = Duration::from_millis(100);

static SHOULD_STOP: OnceLock<fn() -> bool> = OnceLock::new();

thread_local! {
    static LAST_ASKED: Cell<Instant> = Cell::new(Instant::now());
}

/// Installs the host's check. Only the first call in a process has an effect.
pub fn install(should_stop: fn() -> bool) {
    SHOULD_STOP.get_or_init(|| should_stop);
}

/// Fails if the host wants to stop. Long loops call this on the thread that the host called.
pub fn check() -> Result<()> {
    if LAST_ASKED.get().elapsed() < INTERVAL {
        return Ok(());
    }
    LAST_ASKED.set(Instant::now());
    match SHOULD_STOP.get() {
        Some(should_stop) if should_stop() => Err(Error::Interrupted),
        _ => Ok(()),
    }
}

/// Lets any thread of a job see an interrupt, though only the one that made the watch can ask.
pub struct Watch {
    caller: ThreadId,
    stopped: AtomicBool,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            caller: thread::current().id(),
            stopped: AtomicBool::new(false),
        }
    }
}

impl Watch {
    /// Once true, it stays true, and the job must end in [`Error::Interrupted`].
    pub fn is_stopped(&self) -> bool {
        if thread::current().id() == self.caller && check().is_err() {
            self.stopped.store(true, Ordering::Relaxed);
        }
        self.stopped.load(Ordering::Relaxed)
    }
}
