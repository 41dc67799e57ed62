//! The choice of instruction set.

use std::sync::atomic::{AtomicUsize, Ordering};

use fearless_simd::Level;

use crate::{Error, Result};

/// The position of the level in use among those available.
static CHOSEN: AtomicUsize = AtomicUsize::new(0);

fn available() -> impl Iterator<Item = (&'static str, Level)> {
    #[cfg(target_arch = "x86_64")]
    let wider = [
        ("avx512", Level::new().as_avx512().map(Level::Avx512)),
        ("avx2", Level::new().as_avx2().map(Level::Avx2)),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let wider: [(&str, Option<Level>); 0] = [];
    wider
        .into_iter()
        .filter_map(|(name, level)| Some((name, level?)))
        .chain([("baseline", Level::baseline())])
}

/// The instruction sets that this machine can use, best first.
pub fn simd_levels() -> Vec<&'static str> {
    available().map(|(name, _)| name).collect()
}

/// Makes every later computation use one of [`simd_levels`].
pub fn set_simd_level(name: &str) -> Result<()> {
    let position = available().position(|(known, _)| known == name);
    let position = position.ok_or_else(|| {
        let choices = simd_levels().join(", ");
        Error::Model(format!(
            "This machine has no SIMD level {name:?}. Choose from: {choices}."
        ))
    })?;
    CHOSEN.store(position, Ordering::Relaxed);
    Ok(())
}

pub fn current() -> Level {
    let chosen = available().nth(CHOSEN.load(Ordering::Relaxed));
    chosen.map_or(Level::baseline(), |(_, level)| level)
}

/// Evaluates an expression with the token of the current level. Unlike the library's own macro it
/// leaves out SSE4.2, which would lengthen the build for little gain.
#[cfg(target_arch = "x86_64")]
macro_rules! dispatch {
    ($simd:ident => $body:expr) => {
        match $crate::engine::vector::level::current() {
            fearless_simd::Level::Avx512($simd) => $body,
            fearless_simd::Level::Avx2($simd) => $body,
            baseline => {
                let $simd = baseline.as_sse2().expect("x86-64 includes SSE2");
                $body
            }
        }
    };
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! dispatch {
    ($simd:ident => $body:expr) => {
        fearless_simd::dispatch!($crate::engine::vector::level::current(), $simd => $body)
    };
}

pub(crate) use dispatch;
