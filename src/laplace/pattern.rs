//! Where the latent vector's precision matrix is not zero, and how much of it is worth factoring.
//!
//! Large crossed factors fill a Cholesky factor in. Then only the blocks within each nest of factors are factored.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::sparse::SymbolicSparseColMat;
use faer::sparse::linalg::cholesky::simplicial::{self, SymbolicSimplicialCholesky};

use crate::laplace::layout::Layout;
use crate::model::Model;

/// Where the products of two slots' designs go.
pub struct SlotPair {
    pub slots: (usize, usize),
    /// By level if the slots share a factor, and by row otherwise.
    pub positions: Vec<usize>,
}

/// An entry of the upper triangle, as (column, row), which is also its sort order.
type Entry = (u32, u32);

fn compressed(size: usize, entries: impl Iterator<Item = Entry>) -> SymbolicSparseColMat<usize> {
    let (mut starts, mut rows) = (vec![0; size + 1], Vec::new());
    for (column, row) in entries {
        rows.push(row as usize);
        starts[column as usize + 1] = rows.len();
    }
    SymbolicSparseColMat::new_checked(size, size, starts, None, rows)
}

/// The symbolic factor, unless `affordable` refuses the counts of its columns.
fn analyse(
    upper: &SymbolicSparseColMat<usize>,
    affordable: impl Fn(&[usize]) -> bool,
) -> Option<SymbolicSimplicialCholesky<usize>> {
    let size = upper.ncols();
    let mut memory = MemBuffer::new(StackReq::any_of(&[
        simplicial::prefactorize_symbolic_cholesky_scratch::<usize>(size, upper.compute_nnz()),
        simplicial::factorize_simplicial_symbolic_cholesky_scratch::<usize>(size),
    ]));
    let (stack, mut parents, mut counts) = (MemStack::new(&mut memory), vec![0; size], vec![0; size]);
    let tree = simplicial::prefactorize_symbolic_cholesky(&mut parents, &mut counts, upper.as_ref(), stack);
    if !affordable(&counts) {
        return None;
    }
    simplicial::factorize_simplicial_symbolic_cholesky(upper.as_ref(), tree, &counts, stack).ok()
}

/// Row by row, and for each of its sparse columns, the entry that joins that coefficient to each of the row's effects.
fn sparse_entries(model: &Model, layout: &Layout) -> impl Iterator<Item = Entry> {
    let rows = 0..if model.sparse_columns.is_zero() { 0 } else { model.n_rows() };
    rows.flat_map(move |row| {
        model.sparse_columns.of(row).flat_map(move |(coefficient, _)| {
            let effects =
                layout.slots.iter().map(move |slot| slot.position(model.factors[slot.span.factor].levels[row]));
            effects.map(move |effect| ((layout.n_effects + coefficient) as u32, effect as u32))
        })
    })
}

pub struct Pattern {
    pub layout: Layout,
    pub cholesky: SymbolicSimplicialCholesky<usize>,
    pub upper: SymbolicSparseColMat<usize>,
    pub pairs: Vec<SlotPair>,
    /// Where the products of the sparse columns and the slots go, in the order of `sparse_entries`.
    pub sparse_positions: Vec<usize>,
    /// If only blocks are factored: their pattern, and their entries' positions in `upper`.
    pub blocks: Option<(SymbolicSparseColMat<usize>, Vec<usize>)>,
}

impl Pattern {
    pub fn new(model: &Model) -> Self {
        let layout = Layout::new(model);
        let slot_pairs = || (0..layout.slots.len()).flat_map(|late| (0..=late).map(move |early| (early, late)));
        let entries_of = |(early, late): (usize, usize)| -> Vec<Entry> {
            let (early, late) = (&layout.slots[early], &layout.slots[late]);
            let entry = |(row, column): (u32, u32)| (late.position(column) as u32, early.position(row) as u32);
            if early.span.factor == late.span.factor {
                return (0..early.span.n_levels as u32).map(|level| entry((level, level))).collect();
            }
            let levels = |factor: usize| model.factors[factor].levels.iter().copied();
            levels(early.span.factor).zip(levels(late.span.factor)).map(entry).collect()
        };
        let mut entries: Vec<Entry> = slot_pairs().flat_map(entries_of).collect();
        entries.sort_unstable();
        entries.dedup();
        let position = |entry: &Entry| entries.partition_point(|other| other < entry);
        let pairs =
            slot_pairs().map(|slots| SlotPair { slots, positions: entries_of(slots).iter().map(position).collect() });
        let pairs = pairs.collect();
        let [first, first_sparse, end] =
            [0, model.columns.len(), model.n_coefficients].map(|at| (layout.n_effects + at) as u32);
        entries.extend((first..first_sparse).flat_map(|column| (0..=column).map(move |row| (column, row))));
        let mut last: Vec<Entry> = sparse_entries(model, &layout).collect();
        last.extend((first_sparse..end).flat_map(|column| (first..=column).map(move |row| (column, row))));
        last.sort_unstable();
        last.dedup();
        let position = |entry: Entry| entries.len() + last.partition_point(|&other| other < entry);
        let sparse_positions = sparse_entries(model, &layout).map(position).collect();
        entries.extend(last);
        let upper = compressed(layout.n_latent, entries.iter().copied());

        // The factor is applied twice in each gradient, so it should be no larger than the data.
        let (n_dense, data_size) = (model.columns.len(), model.n_rows() * layout.slots.len());
        let affordable = |counts: &[usize]| {
            let sparse = || counts[..layout.n_effects].iter().map(|count| count - n_dense);
            model.factors.len() < 2
                || sparse().sum::<usize>() <= 2 * data_size + 5_000
                    && sparse().map(|count| count * count).sum::<usize>() <= 50 * data_size + 1_000_000
        };
        if let Some(cholesky) = analyse(&upper, affordable) {
            return Self { layout, cholesky, upper, pairs, sparse_positions, blocks: None };
        }
        let mut nests = vec![usize::MAX; layout.n_latent];
        for span in &layout.spans {
            nests[span.range()].fill(model.factors[span.factor].nest);
        }
        let kept: Vec<usize> =
            (0..entries.len()).filter(|&at| nests[entries[at].0 as usize] == nests[entries[at].1 as usize]).collect();
        let blocks = compressed(layout.n_latent, kept.iter().map(|&at| entries[at]));
        let cholesky = analyse(&blocks, |_| true).expect("nested factors do not fill in");
        Self { layout, cholesky, upper, pairs, sparse_positions, blocks: Some((blocks, kept)) }
    }

    /// Whether the whole matrix is factored, so that its determinant is exact.
    pub fn is_exact(&self) -> bool {
        self.blocks.is_none()
    }
}
