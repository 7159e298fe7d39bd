//! Response distributions. Each is written once, as a [`Likelihood`], and serves every algorithm through [`Kernel`].

mod kernel;
mod likelihood;
mod links;
mod loops;
mod rows;

pub use kernel::{Group, GroupAt, Kernel, Loaded, SMALLEST_SUMMARISED};
pub use likelihood::{Expansion, MOST_PREDICTORS, Shape, Traits, pair_index};
pub use rows::{Columns, Rows};

use crate::numeric::lanes::*;

/// Turns the list below into the lookup from a name to its compiled loops.
macro_rules! families {
    ($($name:literal => $likelihood:ty),* $(,)?) => {
        const NAMES: &[&str] = &[$($name),*];
        const TRAITS: &[Traits] = &[$(<$likelihood as likelihood::Likelihood>::TRAITS),*];

        impl Family {
            pub fn kernel<S: Simd>(self) -> &'static dyn Kernel<S> {
                let kernels: [&'static dyn Kernel<S>; NAMES.len()] =
                    [$(&loops::Loops::<$likelihood>(std::marker::PhantomData)),*];
                kernels[self.0]
            }
        }
    };
}

// The list of families. A new one adds its module here, and below it the name that Python uses and the type that
// implements it. The macro could declare the modules too, but rustfmt would then skip their files.
mod binomial;
mod curve;
mod gaussian;
mod negative_binomial;
mod poisson;

families! {
    "binomial/logit" => binomial::Logistic,
    "binomial/probit" => binomial::Binomial<links::Probit>,
    "binomial/cloglog" => binomial::Binomial<links::Cloglog>,
    "binomial_curve/logit" => curve::Curve<links::Logit>,
    "binomial_curve/probit" => curve::Curve<links::Probit>,
    "binomial_curve/cloglog" => curve::Curve<links::Cloglog>,
    "poisson/log" => poisson::Poisson,
    "negative_binomial/log" => negative_binomial::NegativeBinomial,
    "gaussian/identity" => gaussian::Gaussian,
}

/// One of the listed families.
#[derive(Clone, Copy)]
pub struct Family(usize);

impl Family {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().position(|&known| known == name).map(Self)
    }

    #[inline(always)]
    pub fn traits(self) -> Traits {
        TRAITS[self.0]
    }
}
