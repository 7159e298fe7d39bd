//! What a likelihood reads of each row, beside its predictors.

use std::ops::Range;

use crate::numeric::lanes::*;

#[derive(Clone, Copy)]
pub struct Column {
    /// The field's name, which is also the attribute's name in Python.
    pub name: &'static str,
    /// An optional column may be empty, and then reads as NaN. It costs nothing in a family that ignores it.
    pub is_optional: bool,
}

/// Turns the list below into a struct with a field for each column.
macro_rules! columns {
    ($($(#[$doc:meta])* $name:ident { is_optional: $is_optional:literal }),* $(,)?) => {
        /// Something for each column: a value, a vector of them, or the whole column.
        #[derive(Clone, Copy)]
        pub struct Columns<T> {
            $($(#[$doc])* pub $name: T),*
        }

        impl<T> Columns<T> {
            pub fn try_from_fn<E>(mut make: impl FnMut(Column) -> Result<T, E>) -> Result<Self, E> {
                Ok(Self { $($name: make(Column { name: stringify!($name), is_optional: $is_optional })?),* })
            }

            #[inline(always)]
            pub fn map<'a, U>(&'a self, mut change: impl FnMut(Column, &'a T) -> U) -> Columns<U> {
                Columns {
                    $($name: change(Column { name: stringify!($name), is_optional: $is_optional }, &self.$name)),*
                }
            }
        }
    };
}

columns! {
    response { is_optional: false },
    /// All 1 in a family without trials.
    trials { is_optional: false },
    /// One more value that is known for each row. The family says what it means.
    known { is_optional: true },
}

/// One observation in each lane.
pub type Row<S> = Columns<Lanes<S>>;
/// A run of observations.
pub type Rows<'a> = Columns<&'a [f64]>;

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn count(self) -> usize {
        self.response.len()
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Rows<'a> {
        self.map(
            #[inline(always)]
            |column, &values| match column.is_optional {
                true => values.get(range.clone()).unwrap_or_default(),
                false => &values[range.clone()],
            },
        )
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> Columns<f64> {
        self.map(
            #[inline(always)]
            |column, values| if column.is_optional && row >= values.len() { f64::NAN } else { values[row] },
        )
    }

    /// One row, in every lane.
    #[inline(always)]
    pub(super) fn splat<S: Simd>(self, simd: S, row: usize) -> Row<S> {
        self.get(row).map(
            #[inline(always)]
            |_, &value| splat(simd, value),
        )
    }

    /// The rows from `first` on, one in each lane.
    #[inline(always)]
    pub(super) fn load<S: Simd>(self, simd: S, first: usize) -> Row<S> {
        self.map(
            #[inline(always)]
            |column, values| match column.is_optional && first >= values.len() {
                true => splat(simd, f64::NAN),
                false => load(simd, &values[first..]),
            },
        )
    }
}
