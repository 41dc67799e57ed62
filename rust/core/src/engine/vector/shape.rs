//! How a square matrix is stored, and its products with vectors.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Number;

/// The entries of a square matrix that may be non-zero, and the slot in which each is stored.
///
/// Products take `read`, which turns a stored entry into lanes: an entry is either one scalar
/// that all lanes share, or lanes already.
pub trait Shape: Clone + Send + Sync + 'static {
    type Local<'a, T: Copy + 'a>: AsMut<[T]>;

    fn states(&self) -> usize;
    fn slots(&self) -> usize;
    /// The (row, slot) of each entry in a column.
    fn column(&self, j: usize) -> impl Iterator<Item = (usize, usize)>;
    /// The (column, slot) of each entry in a row.
    fn row(&self, i: usize) -> impl Iterator<Item = (usize, usize)>;
    /// A working vector that starts as the first entries of `scratch`: a copy that can live in
    /// registers if its length is a constant, and otherwise `scratch` itself.
    fn local<'a, T: Copy>(&self, scratch: &'a mut [T]) -> Self::Local<'a, T>;

    /// The slot of an entry that the shape has.
    fn slot(&self, i: usize, j: usize) -> usize {
        i * self.states() + j
    }

    /// out = vector · matrix
    #[inline(always)]
    fn advance<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        (matrix, read): (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        out: &mut [N],
    ) {
        let matrix = &matrix[..self.slots()];
        for (j, out) in out[..self.states()].iter_mut().enumerate() {
            *out = line_product(simd, self.column(j), (matrix, read), vector);
        }
    }

    /// out = matrix · vector
    #[inline(always)]
    fn retreat<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        (matrix, read): (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        out: &mut [N],
    ) {
        let matrix = &matrix[..self.slots()];
        for (i, out) in out[..self.states()].iter_mut().enumerate() {
            *out = line_product(simd, self.row(i), (matrix, read), vector);
        }
    }

    /// Adds Σ left ⊗ right to `sums`, over `count` pairs of vectors that lie end to end.
    #[inline(always)]
    fn add_outer<S: Simd, N: Number<S>>(
        &self,
        simd: S,
        count: usize,
        pairs: (&[N], &[N]),
        sums: &mut [N],
    ) {
        add_outer_dense(simd, self.states(), count, pairs, sums);
    }
}

#[inline(always)]
fn line_product<S: Simd, N: Number<S>, E: Copy>(
    simd: S,
    mut line: impl Iterator<Item = (usize, usize)>,
    (matrix, read): (&[E], impl Fn(E) -> N),
    vector: &[N],
) -> N {
    let Some((k, slot)) = line.next() else {
        return N::constant(simd, 0.0);
    };
    let mut sum = vector[k] * read(matrix[slot]);
    let Some((k, slot)) = line.next() else {
        return sum;
    };
    // Two running sums halve the chain of products that wait for each other.
    let mut other = vector[k] * read(matrix[slot]);
    for (k, slot) in line {
        (sum, other) = (other, vector[k].mul_add(read(matrix[slot]), sum));
    }
    sum + other
}

/// A full matrix whose size is a constant, so that loops over it unroll.
#[derive(Clone, Copy)]
pub struct Small<const D: usize>;

impl<const D: usize> Shape for Small<D> {
    type Local<'a, T: Copy + 'a> = [T; D];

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
    fn local<T: Copy>(&self, scratch: &mut [T]) -> [T; D] {
        scratch.as_chunks().0[0]
    }
}

/// A full matrix of any size, multiplied in strips that fill the registers.
#[derive(Clone, Copy)]
pub struct Dense(pub usize);

/// Whether there are 32 registers of eight lanes each.
#[inline(always)]
fn roomy<S: Simd>() -> bool {
    S::f64s::LEN >= super::LANES
}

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

/// out[k] = Σ_n vector[n] · entry(n, k), for `WIDTH` values of k.
#[inline(always)]
fn strip_product<S: Simd, N: Number<S>, const WIDTH: usize>(
    simd: S,
    vector: &[N],
    entry: impl Fn(usize, usize) -> N,
    out: &mut [N],
) {
    let mut sums = [N::constant(simd, 0.0); WIDTH];
    for (n, &x) in vector.iter().enumerate() {
        for (k, sum) in sums.iter_mut().enumerate() {
            *sum = x.mul_add(entry(n, k), *sum);
        }
    }
    out[..WIDTH].copy_from_slice(&sums);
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
    type Local<'a, T: Copy + 'a> = &'a mut [T];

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
    fn local<'a, T: Copy>(&self, scratch: &'a mut [T]) -> &'a mut [T] {
        &mut scratch[..self.0]
    }

    #[inline(always)]
    fn advance<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        (matrix, read): (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        out: &mut [N],
    ) {
        let d = self.0;
        strips!(d, widest_strip::<S, N>(), [8, 6, 4, 2, 1], |j, WIDTH| {
            strip_product::<S, N, WIDTH>(
                simd,
                &vector[..d],
                #[inline(always)]
                |i, k| read(matrix[i * d + j..][..WIDTH][k]),
                &mut out[j..],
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
                #[inline(always)]
                |j, k| read(rows[k][j]),
                &mut out[i..],
            )
        });
    }
}

#[simd]
fn add_outer_dense<S: Simd, N: Number<S>>(
    simd: S,
    d: usize,
    count: usize,
    (left, right): (&[N], &[N]),
    sums: &mut [N],
) {
    let widest = widest_strip::<S, N>().div_ceil(2);
    strips!(d, widest, [4, 2, 1], |i, ROWS| {
        strips!(d, widest, [4, 2, 1], |j, COLUMNS| {
            let mut patch = [[N::constant(simd, 0.0); COLUMNS]; ROWS];
            for t in 0..count {
                let (left, right) = (&left[t * d + i..][..ROWS], &right[t * d + j..][..COLUMNS]);
                for (row, &a) in patch.iter_mut().zip(left) {
                    for (sum, &b) in row.iter_mut().zip(right) {
                        *sum = a.mul_add(b, *sum);
                    }
                }
            }
            for (k, row) in patch.iter().enumerate() {
                for (sum, &part) in sums[(i + k) * d + j..][..COLUMNS].iter_mut().zip(row) {
                    *sum = *sum + part;
                }
            }
        });
    });
}

/// The diagonal and some other entries.
#[derive(Clone)]
pub struct Sparse {
    slots: usize,
    rows: Arc<[Vec<(usize, usize)>]>,
    columns: Arc<[Vec<(usize, usize)>]>,
}

impl Sparse {
    pub fn new(states: usize, entries: &[(usize, usize)]) -> Self {
        let mut all: Vec<_> = (0..states).map(|i| (i, i)).collect();
        all.extend(entries.iter().filter(|(i, j)| i != j));
        all.sort_unstable();
        let (mut rows, mut columns) = (vec![vec![]; states], vec![vec![]; states]);
        for (slot, &(i, j)) in all.iter().enumerate() {
            rows[i].push((j, slot));
            columns[j].push((i, slot));
        }
        Self {
            slots: all.len(),
            rows: rows.into(),
            columns: columns.into(),
        }
    }

    pub fn density(&self) -> f64 {
        self.slots as f64 / self.states().pow(2) as f64
    }
}

impl Shape for Sparse {
    type Local<'a, T: Copy + 'a> = &'a mut [T];

    #[inline(always)]
    fn states(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    fn slots(&self) -> usize {
        self.slots
    }

    #[inline(always)]
    fn column(&self, j: usize) -> impl Iterator<Item = (usize, usize)> {
        self.columns[j].iter().copied()
    }

    #[inline(always)]
    fn row(&self, i: usize) -> impl Iterator<Item = (usize, usize)> {
        self.rows[i].iter().copied()
    }

    #[inline(always)]
    fn local<'a, T: Copy>(&self, scratch: &'a mut [T]) -> &'a mut [T] {
        &mut scratch[..self.states()]
    }

    fn slot(&self, i: usize, j: usize) -> usize {
        let row = &self.rows[i];
        row[row.partition_point(|&(column, _)| column < j)].1
    }

    #[inline(always)]
    fn add_outer<S: Simd, N: Number<S>>(
        &self,
        _: S,
        count: usize,
        (left, right): (&[N], &[N]),
        sums: &mut [N],
    ) {
        let d = self.states();
        for t in 0..count {
            let right = &right[t * d..][..d];
            for (i, &a) in left[t * d..][..d].iter().enumerate() {
                for (j, slot) in self.row(i) {
                    sums[slot] = a.mul_add(right[j], sums[slot]);
                }
            }
        }
    }
}
