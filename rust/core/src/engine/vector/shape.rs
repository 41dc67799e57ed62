//! How a square matrix is stored, and its products with vectors.

use std::sync::Arc;

use fearless_simd::prelude::*;

use super::Number;

/// The entries of a square matrix that may be non-zero, and the slot in which each is stored.
///
/// Products take `read`, which turns a stored entry into lanes: an entry is either one scalar
/// that all lanes share, or lanes already.
pub trait Shape: Clone + Send + Sync + 'static {
    type Local<T: Copy>: AsMut<[T]>;

    fn states(&self) -> usize;
    fn slots(&self) -> usize;
    /// The (row, slot) of each entry in a column.
    fn column(&self, j: usize) -> impl Iterator<Item = (usize, usize)>;
    /// The (column, slot) of each entry in a row.
    fn row(&self, i: usize) -> impl Iterator<Item = (usize, usize)>;
    /// A copy of a vector for the registers, or an empty one.
    fn local<T: Copy>(&self, vector: &[T]) -> Self::Local<T>;

    /// Whether a recursion should carry its vector in a [`Self::local`] copy, or else read it back
    /// from where it was stored.
    #[inline(always)]
    fn fits_registers<S: Simd>(&self) -> bool {
        false
    }

    /// The slot of an entry that the shape has.
    fn slot(&self, i: usize, j: usize) -> usize {
        i * self.states() + j
    }

    /// Gives `visit` each entry of vector · matrix, by position.
    fn advance_each<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        matrix_and_read: (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        visit: impl FnMut(usize, N),
    );

    /// out = vector · matrix
    #[inline(always)]
    fn advance<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        matrix_and_read: (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        out: &mut [N],
    ) {
        self.advance_each(
            simd,
            matrix_and_read,
            vector,
            store(&mut out[..self.states()]),
        );
    }

    /// out = matrix · vector
    fn retreat<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        matrix_and_read: (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        out: &mut [N],
    );

    /// Adds Σ left ⊗ right to `sums`, over `count` pairs of vectors that lie end to end.
    fn add_outer<S: Simd, N: Number<S>>(
        &self,
        simd: S,
        count: usize,
        pairs: (&[N], &[N]),
        sums: &mut [N],
    );
}

#[inline(always)]
pub fn store<T>(out: &mut [T]) -> impl FnMut(usize, T) {
    std::convert::identity(
        #[inline(always)]
        move |k, entry| out[k] = entry,
    )
}

#[inline(always)]
fn line_product<S: Simd, N: Number<S>, E: Copy>(
    simd: S,
    line: &[(usize, usize)],
    (matrix, read): (&[E], impl Fn(E) -> N),
    vector: &[N],
) -> N {
    let mut sum = N::constant(simd, 0.0);
    for &(k, slot) in line {
        sum = vector[k].mul_add(read(matrix[slot]), sum);
    }
    sum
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
    type Local<T: Copy> = [T; 0];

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
    fn local<T: Copy>(&self, _: &[T]) -> [T; 0] {
        []
    }

    #[inline(always)]
    fn advance_each<S: Simd, N: Number<S>, E: Copy>(
        &self,
        simd: S,
        (matrix, read): (&[E], impl Fn(E) -> N + Copy),
        vector: &[N],
        mut visit: impl FnMut(usize, N),
    ) {
        let matrix = &matrix[..self.slots()];
        for (j, column) in self.columns.iter().enumerate() {
            visit(j, line_product(simd, column, (matrix, read), vector));
        }
    }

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
            *out = line_product(simd, &self.rows[i], (matrix, read), vector);
        }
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
