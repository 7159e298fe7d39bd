//! Where the latent vector's precision matrix is not zero, and how much of it is worth factorising.
//!
//! Large crossed terms fill a Cholesky root in. Then only the blocks within each nest of terms are factorised.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::sparse::SymbolicSparseColMat;
use faer::sparse::linalg::cholesky::simplicial::{self, SymbolicSimplicialCholesky};

use crate::laplace::layout::{Layout, Slot};
use crate::model::Model;

// The whole matrix is factorised only if its root keeps within two budgets. Each is a multiple of the size of the
// terms' designs, plus an allowance below which the cost is too small to matter. Larger budgets whiten more models
// exactly, and make each gradient or Newton step dearer.

/// NUTS passes over the root twice in each gradient, so its entries should cost about as much as the data do.
const ROOT_ENTRIES_A_DATUM: usize = 2;
const FREE_ROOT_ENTRIES: usize = 5_000;
/// Factorising costs the sum of the squares of the columns' lengths. It happens only once in each Newton step.
const OPERATIONS_A_DATUM: usize = 50;
const FREE_OPERATIONS: usize = 1_000_000;

/// Where the products of two slots' designs go.
pub struct SlotPair {
    /// The index of the slot that comes first in the layout. It may be the same as `late`.
    pub early: usize,
    pub late: usize,
    /// Positions in the upper triangle: one for each level if the slots share a term, and for each row otherwise.
    pub positions: Vec<usize>,
}

/// The part of the matrix that is factorised where the whole would cost too much.
pub struct Blocks {
    pub upper: SymbolicSparseColMat<usize>,
    /// Its entries' positions in the whole upper triangle.
    pub positions: Vec<usize>,
}

pub struct Pattern {
    pub layout: Layout,
    /// The upper triangle.
    pub upper: SymbolicSparseColMat<usize>,
    pub pairs: Vec<SlotPair>,
    /// Where the products of the sparse columns and the slots go, in the order of `sparse_entries`.
    pub sparse_positions: Vec<usize>,
    /// Present if only blocks are factorised.
    pub blocks: Option<Blocks>,
    /// The pattern of the Cholesky root of whatever is factorised.
    pub cholesky: SymbolicSimplicialCholesky<usize>,
}

/// An entry of the upper triangle. Entries sort by column and then by row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    column: u32,
    row: u32,
}

impl Entry {
    fn new(row: usize, column: usize) -> Self {
        Self { column: column as u32, row: row as u32 }
    }

    fn position_in(self, sorted: &[Entry]) -> usize {
        sorted.partition_point(|&other| other < self)
    }
}

fn distinct(entries: impl Iterator<Item = Entry>) -> Vec<Entry> {
    let mut entries: Vec<Entry> = entries.collect();
    entries.sort_unstable();
    entries.dedup();
    entries
}

/// The entries that join two slots: one for each level if they share a term, and one for each row otherwise.
fn pair_entries(model: &Model, early: &Slot, late: &Slot) -> Vec<Entry> {
    let entry = |early_level, late_level| Entry::new(early.position(early_level), late.position(late_level));
    if early.span.term == late.span.term {
        return (0..early.span.n_levels as u32).map(|level| entry(level, level)).collect();
    }
    early.levels(model).iter().zip(late.levels(model)).map(|(&a, &b)| entry(a, b)).collect()
}

/// The sorted entries among the effects, and where each pair of slots finds its own.
fn among_effects(model: &Model, layout: &Layout) -> (Vec<Entry>, Vec<SlotPair>) {
    let mut pairs = Vec::new();
    for late in 0..layout.slots.len() {
        pairs.extend((0..=late).map(|early| SlotPair { early, late, positions: Vec::new() }));
    }
    let entries_of = |pair: &SlotPair| pair_entries(model, &layout.slots[pair.early], &layout.slots[pair.late]);
    let entries = distinct(pairs.iter().flat_map(entries_of));
    for pair in &mut pairs {
        pair.positions = entries_of(pair).iter().map(|entry| entry.position_in(&entries)).collect();
    }
    (entries, pairs)
}

/// The entries that join sparse columns to effects, with repeats: by predictor, then row, then column, then slot.
fn sparse_entries(model: &Model, layout: &Layout) -> Vec<Entry> {
    let mut entries = Vec::new();
    for predictor in model.predictors.iter().filter(|predictor| !predictor.sparse.is_zero()) {
        let first = layout.n_effects + predictor.coefficients.start;
        for row in 0..model.n_rows() {
            for (column, _) in predictor.sparse.of(row) {
                let effects = layout.slots.iter().map(|slot| slot.position(slot.levels(model)[row]));
                entries.extend(effects.map(|effect| Entry::new(effect, first + column)));
            }
        }
    }
    entries
}

/// Appends the coefficients' columns. Each is joined to all coefficients before it. A dense one is joined to every
/// effect too, and a sparse one only to those in `sparse_entries`.
fn append_coefficients(model: &Model, layout: &Layout, sparse_entries: &[Entry], entries: &mut Vec<Entry>) {
    let mut with_effects = distinct(sparse_entries.iter().copied()).into_iter().peekable();
    for predictor in &model.predictors {
        for (index, coefficient) in predictor.coefficients.clone().enumerate() {
            let column = layout.n_effects + coefficient;
            while let Some(entry) = with_effects.next_if(|entry| entry.column as usize == column) {
                entries.push(entry);
            }
            let first_row = if index < predictor.dense.len() { 0 } else { layout.n_effects };
            entries.extend((first_row..=column).map(|row| Entry::new(row, column)));
        }
    }
}

/// `entries` are sorted, and every column has at least one.
fn compressed(size: usize, entries: impl Iterator<Item = Entry>) -> SymbolicSparseColMat<usize> {
    let mut starts = vec![0; size + 1];
    let mut rows = Vec::new();
    for entry in entries {
        rows.push(entry.row as usize);
        starts[entry.column as usize + 1] = rows.len();
    }
    SymbolicSparseColMat::new_checked(size, size, starts, None, rows)
}

/// The pattern of the Cholesky root, unless `is_affordable` refuses the lengths of its columns.
fn analyse(
    upper: &SymbolicSparseColMat<usize>,
    is_affordable: impl Fn(&[usize]) -> bool,
) -> Option<SymbolicSimplicialCholesky<usize>> {
    let size = upper.ncols();
    let mut memory = MemBuffer::new(StackReq::any_of(&[
        simplicial::prefactorize_symbolic_cholesky_scratch::<usize>(size, upper.compute_nnz()),
        simplicial::factorize_simplicial_symbolic_cholesky_scratch::<usize>(size),
    ]));
    let stack = MemStack::new(&mut memory);
    let mut parents = vec![0; size];
    let mut lengths = vec![0; size];
    let tree = simplicial::prefactorize_symbolic_cholesky(&mut parents, &mut lengths, upper.as_ref(), stack);
    if !is_affordable(&lengths) {
        return None;
    }
    simplicial::factorize_simplicial_symbolic_cholesky(upper.as_ref(), tree, &lengths, stack).ok()
}

/// Whether a root whose columns have these lengths keeps within the budgets.
fn is_affordable(model: &Model, layout: &Layout, lengths: &[usize]) -> bool {
    if model.terms.len() < 2 {
        return true;
    }
    // The entries with dense columns are there however the effects are treated, so they do not count.
    let n_dense: usize = model.predictors.iter().map(|predictor| predictor.dense.len()).sum();
    let lengths = lengths[..layout.n_effects].iter().map(|length| length - n_dense);
    let n_entries: usize = lengths.clone().sum();
    let n_operations: usize = lengths.map(|length| length * length).sum();
    let data_size = model.n_rows() * layout.slots.len();
    n_entries <= ROOT_ENTRIES_A_DATUM * data_size + FREE_ROOT_ENTRIES
        && n_operations <= OPERATIONS_A_DATUM * data_size + FREE_OPERATIONS
}

/// Keeps the entries within each nest of terms, and those among the coefficients.
fn blocks_of_nests(model: &Model, layout: &Layout, entries: &[Entry]) -> Blocks {
    let mut nests = vec![None; layout.n_latent];
    for span in &layout.spans {
        nests[span.range()].fill(Some(model.terms[span.term].nest));
    }
    let is_kept = |entry: Entry| nests[entry.column as usize] == nests[entry.row as usize];
    let positions: Vec<usize> = (0..entries.len()).filter(|&at| is_kept(entries[at])).collect();
    Blocks { upper: compressed(layout.n_latent, positions.iter().map(|&at| entries[at])), positions }
}

impl Pattern {
    pub fn new(model: &Model) -> Self {
        let layout = Layout::new(model);
        let (mut entries, pairs) = among_effects(model, &layout);
        let sparse_entries = sparse_entries(model, &layout);
        append_coefficients(model, &layout, &sparse_entries, &mut entries);
        let upper = compressed(layout.n_latent, entries.iter().copied());
        let position = |entry: &Entry| {
            let column = upper.col_range(entry.column as usize);
            column.start + entry.position_in(&entries[column])
        };
        let sparse_positions = sparse_entries.iter().map(position).collect();

        if let Some(cholesky) = analyse(&upper, |lengths| is_affordable(model, &layout, lengths)) {
            return Self { layout, upper, pairs, sparse_positions, blocks: None, cholesky };
        }
        let blocks = blocks_of_nests(model, &layout, &entries);
        let cholesky = analyse(&blocks.upper, |_| true).expect("nested terms do not fill in");
        Self { layout, upper, pairs, sparse_positions, blocks: Some(blocks), cholesky }
    }

    /// Whether the whole matrix is factorised, so that its determinant is exact.
    pub fn is_exact(&self) -> bool {
        self.blocks.is_none()
    }
}
