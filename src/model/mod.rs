//! A model's data and priors, arranged for the kernels.

pub mod points;
pub mod prior;
pub mod scales;

use std::ops::Range;

use crate::family::{Cell, Family, Group, Rows};
use crate::model::prior::CoefficientPrior;
use crate::model::scales::Scales;
use crate::numeric::lanes::*;
use crate::numeric::matrix::add_rows;
use crate::numeric::parallel;
use crate::numeric::sparse::SparseRows;

/// Linear predictors are built up to this many rows at a time, so each column has as many spare rows at its end.
const ROW_STEP: usize = 8;
/// Tiles are as long as a first-level cache allows, with draws in the lanes.
pub const TILE_LEN: usize = 128;
/// A column counts as sparse with at least this many rows for each that is not zero.
pub const SPARSENESS: usize = 16;

/// A grouping factor, with `width` effects for each level.
pub struct Factor {
    pub levels: Vec<u32>,
    pub n_levels: usize,
    /// Factors with the same number here are nested in one another.
    pub nest: usize,
    /// `width` columns, each as long as the data.
    pub design: Vec<Vec<f64>>,
}

impl Factor {
    pub fn width(&self) -> usize {
        self.design.len()
    }
}

/// What [`Model::new`] takes, in the caller's order of rows.
pub struct Data<'a> {
    pub rows: Rows<'a>,
    pub offset: &'a [f64],
    /// Rows in different strata have their own auxiliary parameters.
    pub strata: &'a [u32],
    pub columns: Vec<&'a [f64]>,
    pub factors: Vec<Factor>,
}

pub struct Priors {
    pub coefficients: CoefficientPrior,
    pub scales: Scales,
    pub log_normaliser: f64,
}

/// A point in parameter space holds the coefficients and then the coordinates of [`Scales`].
pub struct Model {
    pub family: Family,
    pub priors: Priors,
    /// The part of the log likelihood that depends on the data alone.
    pub constant: f64,
    /// The caller's position of each row. Here rows are sorted by stratum, or by level if there is one factor.
    pub order: Vec<usize>,
    pub offset: Vec<f64>,
    pub n_coefficients: usize,
    /// The design's first columns. Any at its end that are mostly zero are in `sparse_columns`, under their own numbers.
    pub columns: Vec<Vec<f64>>,
    pub sparse_columns: SparseRows,
    pub factors: Vec<Factor>,
    /// Short runs of rows, each within one stratum.
    pub tiles: Vec<Cell>,
    response: Vec<f64>,
    trials: Vec<f64>,
    groups: Groups,
}

/// The levels of a model's only factor, cut into cells.
#[derive(Default)]
struct Groups {
    /// The first row and the first cell of each level, and of one past the last.
    starts: Vec<(usize, usize)>,
    cells: Vec<Cell>,
    design: Vec<f64>,
}

impl Groups {
    fn new(factor: &Factor, strata: &[u32]) -> Self {
        let (mut groups, mut row) = (Self::default(), 0);
        let alike =
            |a: usize, b: usize| strata[a] == strata[b] && factor.design.iter().all(|column| column[a] == column[b]);
        for level in 0..=factor.n_levels {
            let first = row;
            groups.starts.push((first, groups.cells.len()));
            while factor.levels.get(row) == Some(&(level as u32)) {
                if row > first && alike(row, row - 1) {
                    groups.cells.last_mut().expect("the last row is in a cell").rows.end += 1;
                } else {
                    groups.cells.push(Cell { rows: row - first..row - first + 1, stratum: strata[row] as usize });
                    groups.design.extend(factor.design.iter().map(|column| column[row]));
                }
                row += 1;
            }
        }
        groups
    }
}

/// Cuts the rows into runs of at most `len`, each within one stratum.
pub fn tiles(strata: &[u32], len: usize) -> Vec<Cell> {
    let mut first = 0;
    let runs = strata.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(len));
    runs.map(|run| {
        first += run.len();
        Cell { rows: first - run.len()..first, stratum: run[0] as usize }
    })
    .collect()
}

fn sorted_rows(data: &Data) -> Vec<usize> {
    let mut order: Vec<usize> = (0..data.strata.len()).collect();
    match &data.factors[..] {
        [factor] => order.sort_by(|&a, &b| {
            let keys = (factor.levels[a], data.strata[a]).cmp(&(factor.levels[b], data.strata[b]));
            factor.design.iter().fold(keys, |keys, column| keys.then_with(|| column[a].total_cmp(&column[b])))
        }),
        // Rows with equal trials can share a logarithm.
        [] => order.sort_by_key(|&row| (data.strata[row], data.rows.trials[row].to_bits())),
        // A few of the largest factor's levels at a time stay in the cache. Their rows are shuffled, so that adding to a
        // level's gradient need not wait for the row before.
        factors => {
            let largest = factors.iter().max_by_key(|factor| factor.n_levels).expect("there are several");
            let shuffled = |row: usize| (row as u32).wrapping_mul(0x9E37_79B9);
            order.sort_by_cached_key(|&row| (data.strata[row], largest.levels[row] / 64, shuffled(row)));
        }
    }
    order
}

fn gather<T: Copy + Default>(values: &[T], order: &[usize], padding: usize) -> Vec<T> {
    order.iter().map(|&row| values[row]).chain(std::iter::repeat_n(T::default(), padding)).collect()
}

/// The columns from `first` on.
fn sparse_rows(columns: &[&[f64]], first: usize, order: &[usize]) -> SparseRows {
    let (mut by_row, mut rows) =
        (vec![Vec::new(); if first < columns.len() { order.len() } else { 0 }], SparseRows::default());
    for (index, column) in columns.iter().enumerate().skip(first) {
        for (entries, &value) in by_row.iter_mut().zip(*column).filter(|(_, value)| **value != 0.0) {
            entries.push((index, value));
        }
    }
    order.iter().filter_map(|&row| by_row.get(row)).for_each(|entries| rows.push(entries.iter().copied()));
    rows
}

fn constant<S: Simd>(_: S, family: Family, rows: Rows) -> f64 {
    let kernel = family.kernel::<S>();
    rows.response.iter().zip(rows.trials).map(|(&response, &trials)| kernel.constant(response, trials)).sum()
}

impl Model {
    pub fn new(family: Family, data: Data, mut priors: Priors) -> Self {
        let order = sorted_rows(&data);
        let strata = gather(data.strata, &order, 0);
        let sort = |factor: &Factor| Factor {
            levels: gather(&factor.levels, &order, 0),
            n_levels: factor.n_levels,
            nest: factor.nest,
            design: factor.design.iter().map(|column| gather(column, &order, 0)).collect(),
        };
        let factors: Vec<Factor> = data.factors.iter().map(sort).collect();
        let is_sparse =
            |column: &&&[f64]| column.iter().filter(|&&value| value != 0.0).count() * SPARSENESS <= order.len();
        let n_dense = data.columns.len() - data.columns.iter().rev().take_while(is_sparse).count();
        let mut columns = vec![Vec::new(); n_dense];
        parallel::pass(columns.iter_mut().zip(&data.columns), order.len() * n_dense, |(sorted, column)| {
            *sorted = gather(column, &order, ROW_STEP);
        });
        priors.log_normaliser += priors.scales.log_normaliser();
        Self {
            family,
            priors,
            constant: dispatch!(level(), simd => constant(simd, family, data.rows)),
            offset: gather(data.offset, &order, ROW_STEP),
            n_coefficients: data.columns.len(),
            columns,
            sparse_columns: sparse_rows(&data.columns, n_dense, &order),
            tiles: tiles(&strata, TILE_LEN),
            response: gather(data.rows.response, &order, 0),
            trials: gather(data.rows.trials, &order, 0),
            groups: if let [factor] = &factors[..] { Groups::new(factor, &strata) } else { Groups::default() },
            factors,
            order,
        }
    }

    pub fn n_rows(&self) -> usize {
        self.order.len()
    }

    /// The runs of rows that the only factor's effects shift alike.
    pub fn n_cells(&self) -> usize {
        self.groups.cells.len()
    }

    pub fn n_parameters(&self) -> usize {
        self.n_coefficients + self.priors.scales.n_coordinates()
    }

    #[inline(always)]
    pub fn rows(&self, range: Range<usize>) -> Rows<'_> {
        Rows { response: &self.response, trials: &self.trials }.slice(range)
    }

    /// One level's rows, in a model with a single factor.
    #[inline(always)]
    pub fn group(&self, level: usize) -> Group<'_> {
        let (start, end, width) = (self.groups.starts[level], self.groups.starts[level + 1], self.factors[0].width());
        Group {
            first_row: start.0,
            rows: self.rows(start.0..end.0),
            cells: &self.groups.cells[start.1..end.1],
            design: &self.groups.design[start.1 * width..end.1 * width],
            width,
        }
    }

    /// Sets `eta` to the offset plus the coefficients' part of the linear predictor, for `len` rows from `first`.
    #[inline(always)]
    pub fn fixed_predictor<S: Simd>(
        &self,
        simd: S,
        (first, len): (usize, usize),
        coefficients: &[Lanes<S>],
        eta: &mut Vec<Lanes<S>>,
    ) {
        eta.clear();
        while eta.len() + ROW_STEP / 2 < len {
            eta.extend_from_slice(&self.fixed_rows::<S, ROW_STEP>(simd, first + eta.len(), coefficients));
        }
        if eta.len() < len {
            eta.extend_from_slice(&self.fixed_rows::<S, { ROW_STEP / 2 }>(simd, first + eta.len(), coefficients));
        }
        eta.truncate(len);
        self.sparse_columns.add_product(first, coefficients, eta);
    }

    #[inline(always)]
    fn fixed_rows<S: Simd, const N: usize>(&self, simd: S, first: usize, coefficients: &[Lanes<S>]) -> [Lanes<S>; N] {
        let mut sums = [splat(simd, 0.0); N];
        for (sum, &offset) in sums.iter_mut().zip(&self.offset[first..first + N]) {
            *sum = splat(simd, offset);
        }
        add_rows(&self.columns, first, coefficients, sums)
    }
}
