//! The levels of a model's only term, cut into cells: runs of rows with the same design.

use std::ops::Range;

use crate::family::{Group, Rows};
use crate::model::term::Term;

/// Where a level begins.
#[derive(Clone, Copy)]
struct Start {
    row: usize,
    cell: usize,
}

#[derive(Default)]
pub struct Groups {
    /// One for each level, and one for the end of the last.
    starts: Vec<Start>,
    /// Each cell's rows, counted from its level's first row.
    cells: Vec<Range<usize>>,
    /// Cells x `width`.
    design: Vec<f64>,
    width: usize,
}

impl Groups {
    /// The term's rows must be sorted by level.
    pub fn new(term: &Term) -> Self {
        let mut groups = Self { width: term.width(), ..Self::default() };
        let repeats_design = |row: usize| term.design.iter().all(|column| column[row] == column[row - 1]);
        let mut row = 0;
        for level in 0..=term.n_levels {
            let first = row;
            groups.starts.push(Start { row, cell: groups.cells.len() });
            while term.levels.get(row) == Some(&(level as u32)) {
                if row > first && repeats_design(row) {
                    groups.cells.last_mut().expect("the row before is in a cell").end += 1;
                } else {
                    groups.cells.push(row - first..row - first + 1);
                    groups.design.extend(term.design.iter().map(|column| column[row]));
                }
                row += 1;
            }
        }
        groups
    }

    pub fn n_cells(&self) -> usize {
        self.cells.len()
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, level: usize, all_rows: Rows<'a>) -> Group<'a> {
        let start = self.starts[level];
        let end = self.starts[level + 1];
        Group {
            first_row: start.row,
            rows: all_rows.slice(start.row..end.row),
            cells: &self.cells[start.cell..end.cell],
            design: &self.design[start.cell * self.width..end.cell * self.width],
            width: self.width,
        }
    }
}
