//! Full matrices, whose products are taken in strips that fill the registers.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::quad::{QUAD, to_rows};
use super::shape::store;
use super::{LANES, Number, Shape, Vector, grow, roomy, splat};

/// A full matrix whose size is a constant, so that loops over it unroll.
#[derive(Clone, Copy)]
pub struct Small<const D: usize>;

impl<const D: usize> Shape for Small<D> {
    type Local<T: Copy> = [T; D];

    #[inline(always)]
    fn states(&self) -> usize {
        D
    }

    #[inline(always)]
    fn slots(&self) -> usize {
        D * D
    }

    #[inline(always)]
    fn column(&self, j: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..D).map(move |i| (i, i * D + j))
    }

    #[inline(always)]
    fn row(&self, i: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..D).map(move |j| (j, i * D + j))
    }

    #[inline(always)]
    fn local<T: Copy>(&self, vector: &[T]) -> [T; D] {
        vector.as_chunks().0[0]
    }

    #[inline(always)]
    fn fits_registers<S: Simd>(&self) -> bool {
        D <= 4 || roomy::<S>()
    }

    #[inline(always)]
    fn advance_each<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        (matrix, read): (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        mut visit: impl FnMut(usize, N),
    ) {
        let matrix = &matrix[..D * D];
        Self::product(
            simd,
            vector,
            #[inline(always)]
            |i, j| read(matrix[i * D + j]),
            &mut visit,
        );
    }

    #[inline(always)]
    fn retreat<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        (matrix, read): (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        out: &mut [N],
    ) {
        let matrix = &matrix[..D * D];
        Self::product(
            simd,
            vector,
            #[inline(always)]
            |j, i| read(matrix[i * D + j]),
            &mut store(&mut out[..D]),
        );
    }

    #[inline(always)]
    fn add_outer<S: Simd, N: Number<S>>(
        &self,
        simd: S,
        count: usize,
        pairs: (&[N], &[N]),
        sums: &mut [N],
    ) {
        let size = (D, count);
        match (D, roomy::<S>()) {
            (2, _) | (3 | 4, true) => add_patch::<S, N, D, D>(size, (0, 0), pairs, sums),
            (3, false) => {
                add_patch::<S, N, 2, 3>(size, (0, 0), pairs, sums);
                add_patch::<S, N, 1, 3>(size, (2, 0), pairs, sums);
            }
            (4 | 8, false) => {
                for k in 0..D * D / 4 {
                    add_patch::<S, N, 2, 2>(size, (k / (D / 2) * 2, k % (D / 2) * 2), pairs, sums);
                }
            }
            _ => add_outer_in_patches(simd, D, count, pairs, sums),
        }
    }
}

impl<const D: usize> Small<D> {
    /// Visits Σ_n vector[n] · entry(n, k)
    #[inline(always)]
    fn product<S: Simd, N: Number<S>>(
        simd: S,
        vector: &[N],
        entry: impl Fn(usize, usize) -> N + Copy,
        visit: &mut impl FnMut(usize, N),
    ) {
        let vector = &vector[..D];
        let first = if D <= widest_strip::<S, N>() {
            D
        } else {
            D.div_ceil(2)
        };
        strip_product::<S, N, D>(simd, vector, 0..first, entry, visit);
        strip_product::<S, N, D>(simd, vector, first..D, entry, visit);
    }
}

/// A full matrix of any size.
#[derive(Clone, Copy)]
pub struct Dense(pub usize);

/// Covers `0..$length` with strips. Each has the first of the listed widths that fits and is
/// at most `$widest`.
macro_rules! strips {
    ($length:expr, $widest:expr, [$($width:literal),*], |$start:ident, $name:ident| $body:expr) => {{
        let mut $start = 0;
        while $start < $length {
            $(// A strip of two is slow, so four and four are better than six and two.
            if $width <= $widest && $length - $start >= $width && ($width, $length - $start) != (6, 8) {
                const $name: usize = $width;
                $body;
                $start += $width;
                continue;
            })*
        }
    }};
}

/// Visits Σ_n vector[n] · entry(n, k), for k in `strip`, which lies within `0..WIDTH`.
#[inline(always)]
fn strip_product<S: Simd, N: Number<S>, const WIDTH: usize>(
    simd: S,
    vector: &[N],
    strip: Range<usize>,
    entry: impl Fn(usize, usize) -> N,
    visit: &mut impl FnMut(usize, N),
) {
    // Adding to -0 is free, unlike adding to +0.
    let mut sums = [N::constant(simd, -0.0); WIDTH];
    for (n, &x) in vector.iter().enumerate() {
        for k in strip.clone() {
            sums[k] = x.mul_add(entry(n, k), sums[k]);
        }
    }
    for k in strip {
        visit(k, sums[k]);
    }
}

#[inline(always)]
fn widest_strip<S: Simd, N: Number<S>>() -> usize {
    match (N::EXACT, roomy::<S>()) {
        (true, _) => 1,
        (false, true) => 8,
        (false, false) => 6,
    }
}

impl Shape for Dense {
    type Local<T: Copy> = [T; 0];

    #[inline(always)]
    fn states(&self) -> usize {
        self.0
    }

    #[inline(always)]
    fn slots(&self) -> usize {
        self.0 * self.0
    }

    #[inline(always)]
    fn column(&self, j: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..self.0).map(move |i| (i, i * self.0 + j))
    }

    #[inline(always)]
    fn row(&self, i: usize) -> impl Iterator<Item = (usize, usize)> {
        (0..self.0).map(move |j| (j, i * self.0 + j))
    }

    #[inline(always)]
    fn local<T: Copy>(&self, _: &[T]) -> [T; 0] {
        []
    }

    #[inline(always)]
    fn add_outer<S: Simd, N: Number<S>>(
        &self,
        simd: S,
        count: usize,
        pairs: (&[N], &[N]),
        sums: &mut [N],
    ) {
        add_outer_in_patches(simd, self.0, count, pairs, sums);
    }

    #[inline(always)]
    fn advance_each<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        (matrix, read): (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        mut visit: impl FnMut(usize, N),
    ) {
        let d = self.0;
        strips!(d, widest_strip::<S, N>(), [8, 6, 4, 2, 1], |j, WIDTH| {
            strip_product::<S, N, WIDTH>(
                simd,
                &vector[..d],
                0..WIDTH,
                #[inline(always)]
                |i, k| read(matrix[i * d + j..][..WIDTH][k]),
                &mut std::convert::identity(
                    #[inline(always)]
                    |k, entry| visit(j + k, entry),
                ),
            )
        });
    }

    #[inline(always)]
    fn retreat<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        (matrix, read): (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        out: &mut [N],
    ) {
        let d = self.0;
        strips!(d, widest_strip::<S, N>(), [8, 6, 4, 2, 1], |i, WIDTH| {
            let rows: [&[E]; WIDTH] = std::array::from_fn(|k| &matrix[(i + k) * d..][..d]);
            strip_product::<S, N, WIDTH>(
                simd,
                &vector[..d],
                0..WIDTH,
                #[inline(always)]
                |j, k| read(rows[k][j]),
                &mut store(&mut out[i..][..WIDTH]),
            )
        });
    }
}

/// The part of [`Shape::add_outer`] that lies in one patch, whose sums stay in registers.
#[inline(always)]
fn add_patch<S: Simd, N: Number<S>, const ROWS: usize, const COLUMNS: usize>(
    (d, count): (usize, usize),
    (i, j): (usize, usize),
    (left, right): (&[N], &[N]),
    sums: &mut [N],
) {
    let mut patch = [[sums[0]; COLUMNS]; ROWS];
    for (k, row) in patch.iter_mut().enumerate() {
        row.copy_from_slice(&sums[(i + k) * d + j..][..COLUMNS]);
    }
    for (a, b) in left[..count * d]
        .chunks_exact(d)
        .zip(right[..count * d].chunks_exact(d))
    {
        for (row, &a) in patch.iter_mut().zip(&a[i..][..ROWS]) {
            for (sum, &b) in row.iter_mut().zip(&b[j..][..COLUMNS]) {
                *sum = a.mul_add(b, *sum);
            }
        }
    }
    for (k, row) in patch.iter().enumerate() {
        sums[(i + k) * d + j..][..COLUMNS].copy_from_slice(row);
    }
}

#[simd]
fn add_outer_in_patches<S: Simd, N: Number<S>>(
    _: S,
    d: usize,
    count: usize,
    pairs: (&[N], &[N]),
    sums: &mut [N],
) {
    let widest = widest_strip::<S, N>().div_ceil(2);
    strips!(d, widest, [4, 2, 1], |i, ROWS| {
        strips!(d, widest, [4, 2, 1], |j, COLUMNS| {
            add_patch::<S, N, ROWS, COLUMNS>((d, count), (i, j), pairs, sums)
        });
    });
}

/// Σ left ⊗ right over steps and lanes alike, as one product of matrices. With many states this
/// is quicker than sums for each lane, which outgrow the cache.
pub struct Pooled<S: Simd> {
    states: usize,
    /// By group of eight columns, and then by row.
    sums: Vec<Vector<S>>,
    /// A group's columns of `right`, by step and lane.
    panel: Vec<[Vector<S>; LANES]>,
}

impl<S: Simd> Pooled<S> {
    pub fn new(simd: S, states: usize) -> Self {
        Self {
            states,
            sums: vec![splat(simd, 0.0); states * states.div_ceil(LANES)],
            panel: Vec::new(),
        }
    }

    /// As [`Shape::add_outer`].
    #[simd]
    pub fn add<N: Number<S>>(&mut self, simd: S, count: usize, (left, right): (&[N], &[N])) {
        assert!(!N::EXACT, "pooled sums are doubles");
        let (d, zero) = (self.states, splat(simd, 0.0));
        grow(&mut self.panel, count, [zero; LANES]);
        let panel = &mut self.panel[..count];
        for (group, sums) in self.sums.chunks_mut(d).enumerate() {
            for (t, rows) in panel.iter_mut().enumerate() {
                let (right, mut columns) = (&right[t * d..][..d], [zero; LANES]);
                for (k, column) in columns.iter_mut().enumerate() {
                    *column = right[(group * LANES + k).min(d - 1)].value();
                }
                let (low, high) = (to_rows(simd, &columns), to_rows(simd, &columns[QUAD..]));
                for lane in 0..LANES {
                    rows[lane] = low[lane].combine(high[lane]);
                }
            }
            strips!(d, widest_strip::<S, N>(), [8, 6, 4, 2, 1], |i, WIDTH| {
                let mut strip: [_; WIDTH] = sums[i..].as_chunks().0[0];
                for (t, rows) in panel.iter().enumerate() {
                    let left = &left[t * d + i..][..WIDTH];
                    for (lane, &row) in rows.iter().enumerate() {
                        for (sum, left) in strip.iter_mut().zip(left) {
                            *sum = row.mul_add(left.value_in(lane), *sum);
                        }
                    }
                }
                sums[i..][..WIDTH].copy_from_slice(&strip)
            });
        }
    }

    /// Returns the sums by row and column, and starts again from zero.
    pub fn drain<N: Number<S>>(&mut self, simd: S) -> Vec<N::Scalar> {
        let d = self.states;
        let mut totals = Vec::with_capacity(d * d);
        for i in 0..d {
            totals.extend((0..d).map(|j| N::new(self.sums[j / LANES * d + i]).lane(j % LANES)));
        }
        self.sums.fill(splat(simd, 0.0));
        totals
    }
}
