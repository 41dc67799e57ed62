//! The engine by itself, on one thread. `cargo bench -- irregular` runs one group.

use std::sync::Arc;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use sojourn_core::engine::{Chain, Column, Engine, Lanes, Limits, Stopping, Term, kind};
use sojourn_core::{Result, parallel};

const ROWS: usize = 100_000;

/// A sticky chain in which every move is allowed, with Normal outcomes two sds apart.
struct Workload {
    states: usize,
    sequences: usize,
    length: usize,
    is_irregular: bool,
}

impl Workload {
    /// The engine, and values for it.
    fn build(&self) -> Result<(Engine, Vec<f64>)> {
        let (d, rows) = (self.states, self.sequences * self.length);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let (mut outcomes, mut gaps, mut state) = (Vec::new(), Vec::new(), 0);
        for _ in 0..rows {
            if rng.random_bool(0.1) {
                state = rng.random_range(0..d);
            }
            outcomes.push(2.0 * state as f64 + rng.sample::<f64, _>(StandardNormal));
            gaps.push(rng.random_range(0.5..1.5));
        }
        let offsets: Vec<_> = (0..=rows as i64).step_by(self.length).collect();
        let lanes = Lanes::new(&offsets)?;

        let pairs = (0..d * d).map(|slot| (slot / d, slot % d));
        let moves: Vec<_> = pairs
            .filter(|(i, j)| i != j || !self.is_irregular)
            .collect();
        let base = |&(i, j): &(usize, usize)| 0.1 / d as f64 + if i == j { 0.9 } else { 0.0 };
        let mut values: Vec<_> = moves.iter().map(base).collect();
        values.extend(vec![1.0 / d as f64; d]);
        values.extend((0..d).map(|state| 2.0 * state as f64));
        values.extend(vec![1.0; d]);

        let chain = Chain {
            states: d,
            discrete: !self.is_irregular,
            moves,
            gaps: match self.is_irregular {
                true => Column::Varying(lanes.pack(&gaps)?),
                false => Column::Constant(1.0),
            },
            kinds: Column::Constant(kind::SNAPSHOT),
            covariates: Vec::new(),
            effects: Vec::new(),
            passing: None,
        };
        let term = Term::normal(lanes.pack(&outcomes)?, (0..d).collect(), Vec::new())?;
        Ok((
            Engine::new(Arc::clone(&lanes), chain, vec![term], None)?,
            values,
        ))
    }
}

fn passes(criterion: &mut Criterion) {
    parallel::set_threads(1);
    for (name, length, is_irregular, sizes) in [
        ("many", 100, false, &[2, 4, 8, 32][..]),
        ("one", ROWS, false, &[2, 4, 8, 32]),
        ("irregular", 20, true, &[3, 4, 8]),
    ] {
        let mut group = criterion.benchmark_group(name);
        group
            .throughput(Throughput::Elements(ROWS as u64))
            .sample_size(20);
        for &states in sizes {
            let workload = Workload {
                states,
                sequences: ROWS / length,
                length,
                is_irregular,
            };
            let (engine, values) = workload.build().unwrap();
            let (inputs, id) = (values[..].into(), |pass| BenchmarkId::new(pass, states));
            let (mut table, mut path) = (vec![0.0; ROWS * states], vec![0; ROWS]);
            group.bench_function(id("loglik"), |b| b.iter(|| engine.loglik(inputs).unwrap()));
            group.bench_function(id("score"), |b| {
                b.iter(|| engine.score(inputs, None).unwrap())
            });
            group.bench_function(id("smooth"), |b| {
                b.iter(|| engine.smooth(inputs, &mut table).unwrap())
            });
            group.bench_function(id("viterbi"), |b| {
                b.iter(|| engine.viterbi(inputs, &mut path).unwrap())
            });
        }
    }
}

/// Packing and 20 iterations on 31 points, where fixed costs are nearly all there is.
fn small_job(criterion: &mut Criterion) {
    let workload = Workload {
        states: 2,
        sequences: 1,
        length: 31,
        is_irregular: false,
    };
    let stopping = Stopping {
        max_iter: 20,
        tol: 0.0,
        accelerate: false,
    };
    let (groups, floors): (Vec<_>, _) = ((0..10).collect(), [0.0; 10]);
    let limits = Limits {
        groups: &groups,
        floors: &floors,
    };
    criterion.bench_function("small job", |b| {
        b.iter(|| {
            let (engine, values) = workload.build().unwrap();
            engine.em(&values, limits, stopping).unwrap()
        });
    });
}

criterion_group!(benches, passes, small_job);
criterion_main!(benches);
