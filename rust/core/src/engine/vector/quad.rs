//! Between the engine's layout, with a lane for each row, and tables in which a row is contiguous.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::{LANES, Vector, splat};

/// The number of columns that are moved at once.
pub const QUAD: usize = 4;

/// Four consecutive entries of a row.
pub type Quad<S> = f64x4<S>;

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// It takes half the shuffles of the portable way.
    #[inline(always)]
    fn transpose(
        avx2: Avx2,
        rows: [Quad<fearless_simd::Avx2>; 4],
    ) -> [Quad<fearless_simd::Avx2>; 4] {
        use std::arch::x86_64::{_mm256_permute2f128_pd, _mm256_unpackhi_pd, _mm256_unpacklo_pd};
        let (a, b, c, d) = (
            rows[0].into(),
            rows[1].into(),
            rows[2].into(),
            rows[3].into(),
        );
        let low = (
            _mm256_permute2f128_pd::<0x20>(a, c),
            _mm256_permute2f128_pd::<0x20>(b, d),
        );
        let high = (
            _mm256_permute2f128_pd::<0x31>(a, c),
            _mm256_permute2f128_pd::<0x31>(b, d),
        );
        [
            _mm256_unpacklo_pd(low.0, low.1).simd_into(avx2),
            _mm256_unpackhi_pd(low.0, low.1).simd_into(avx2),
            _mm256_unpacklo_pd(high.0, high.1).simd_into(avx2),
            _mm256_unpackhi_pd(high.0, high.1).simd_into(avx2),
        ]
    }
);

/// Transposes each half of the quads, if that is the best way at this level.
#[inline(always)]
fn transpose_halves<S: Simd>(simd: S, quads: [Quad<S>; LANES]) -> Option<[Quad<S>; LANES]> {
    #[cfg(target_arch = "x86_64")]
    if let fearless_simd::Level::Avx2(avx2) = simd.level() {
        let mut turned = quads;
        for half in turned.as_chunks_mut::<QUAD>().0 {
            let mut square = [Quad::splat(avx2, 0.0); QUAD];
            for k in 0..QUAD {
                square[k] = Quad::load_array(avx2, half[k].to_array());
            }
            square = transpose(avx2, square);
            for k in 0..QUAD {
                half[k] = Quad::load_array(simd, square[k].to_array());
            }
        }
        return Some(turned);
    }
    let _ = (simd, quads);
    None
}

/// Four columns, from each lane's row of them.
#[inline(always)]
pub fn to_columns<S: Simd>(simd: S, rows: [Quad<S>; LANES]) -> [Vector<S>; QUAD] {
    if let Some([a, b, c, d, e, f, g, h]) = transpose_halves(simd, rows) {
        return [a.combine(e), b.combine(f), c.combine(g), d.combine(h)];
    }
    let [a, b, c, d, e, f, g, h] = rows;
    let first = a.combine(b).deinterleave(c.combine(d));
    let second = e.combine(f).deinterleave(g.combine(h));
    let (even, odd) = (
        first.0.deinterleave(second.0),
        first.1.deinterleave(second.1),
    );
    [even.0, odd.0, even.1, odd.1]
}

/// Each lane's row of the first four columns. Columns that are lacking are zero.
#[inline(always)]
pub fn to_rows<S: Simd>(simd: S, columns: &[Vector<S>]) -> [Quad<S>; LANES] {
    let zero = splat(simd, 0.0);
    let [a, b, c, d] = match *columns {
        [a, b, c, d, ..] => [a, b, c, d],
        [a, b, c] => [a, b, c, zero],
        [a, b] => [a, b, zero, zero],
        [a] => [a, zero, zero, zero],
        [] => [zero; QUAD],
    };
    let (p, q, r, s) = (a.split(), b.split(), c.split(), d.split());
    if let Some(rows) = transpose_halves(simd, [p.0, q.0, r.0, s.0, p.1, q.1, r.1, s.1]) {
        return rows;
    }
    let (even, odd) = (a.interleave(c), b.interleave(d));
    let (first, second) = (even.0.interleave(odd.0), even.1.interleave(odd.1));
    let (p, q, r, s) = (
        first.0.split(),
        first.1.split(),
        second.0.split(),
        second.1.split(),
    );
    [p.0, p.1, q.0, q.1, r.0, r.1, s.0, s.1]
}

/// Visits `columns` columns of a table, by position, with one row for each lane. The rows are
/// padded to whole quads.
#[inline(always)]
pub fn look_up<S: Simd>(
    simd: S,
    (table, columns): (&[f64], usize),
    rows: [usize; LANES],
    mut visit: impl FnMut(usize, Vector<S>),
) {
    let (table, width) = (table.as_chunks().0, columns.div_ceil(QUAD));
    for k in 0..width {
        let mut quads = [Quad::splat(simd, 0.0); LANES];
        for lane in 0..LANES {
            quads[lane] = Quad::load_array(simd, table[rows[lane] * width + k]);
        }
        let vectors = to_columns(simd, quads);
        for (position, &vector) in vectors.iter().enumerate() {
            if k * QUAD + position < columns {
                visit(k * QUAD + position, vector);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::vector::level::dispatch;

    #[test]
    fn rows_become_columns_and_back() {
        dispatch!(simd => {
            let row = |lane| Quad::from_fn(simd, |k| (10 * lane + k) as f64);
            let columns = to_columns(simd, std::array::from_fn(row));
            for (lane, back) in to_rows(simd, &columns).iter().enumerate() {
                assert_eq!(columns.map(|column| column[lane]), row(lane).to_array());
                assert_eq!(back.to_array(), row(lane).to_array());
            }
        });
    }
}
