//! Response distributions. Each is written once, as a [`Likelihood`], and serves every algorithm through [`Kernel`].

mod binomial;
mod gaussian;
mod kernel;
mod links;
mod negative_binomial;
mod poisson;

pub use kernel::{Cell, Group, GroupAt, Kernel, Loaded, Rows};

use crate::numeric::lanes::*;

/// Lists every family once: the name that Python uses, and the type that implements it.
macro_rules! families {
    ($($name:literal => $likelihood:ty),* $(,)?) => {
        const NAMES: &[&str] = &[$($name),*];

        impl Family {
            pub fn kernel<S: Simd>(self) -> &'static dyn Kernel<S> {
                let kernels: [&'static dyn Kernel<S>; NAMES.len()] =
                    [$(&kernel::Loops::<$likelihood>(std::marker::PhantomData)),*];
                kernels[self.0]
            }
        }
    };
}

families! {
    "binomial/logit" => binomial::Logistic,
    "binomial/probit" => binomial::Binomial<links::Probit>,
    "binomial/cloglog" => binomial::Binomial<links::Cloglog>,
    "binomial_with_mortality/logit" => binomial::WithMortality<links::Logit>,
    "binomial_with_mortality/probit" => binomial::WithMortality<links::Probit>,
    "binomial_with_mortality/cloglog" => binomial::WithMortality<links::Cloglog>,
    "poisson/log" => poisson::Poisson,
    "negative_binomial/log" => negative_binomial::NegativeBinomial,
    "gaussian/identity" => gaussian::Gaussian,
}

#[derive(Clone, Copy)]
pub struct Family(usize);

impl Family {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().position(|&known| known == name).map(Self)
    }

    pub fn traits(self) -> Traits {
        dispatch!(level(), simd => traits_at(simd, self))
    }
}

fn traits_at<S: Simd>(_: S, family: Family) -> Traits {
    family.kernel::<S>().traits()
}

/// What algorithms may know about a family.
#[derive(Clone, Copy)]
pub struct Traits {
    /// The number of auxiliary parameters, such as a residual sd.
    pub n_auxiliary: usize,
    /// The number of values that [`Likelihood::prepare`] derives from them.
    pub n_prepared: usize,
    /// Whether the log likelihood is quadratic in `eta`, which makes Laplace's method exact.
    pub quadratic: bool,
}

impl Traits {
    /// The number of prepared values for all strata, given that of their auxiliary parameters.
    pub fn n_prepared_for(self, n_auxiliary: usize) -> usize {
        n_auxiliary / self.n_auxiliary.max(1) * self.n_prepared
    }
}

/// One observation in each lane. Offsets are already part of `eta`.
#[derive(Clone, Copy)]
pub struct Row<S: Simd> {
    pub response: Lanes<S>,
    pub trials: Lanes<S>,
}

/// A log likelihood with its first derivative in `eta` and its second, negated.
#[derive(Clone, Copy)]
pub struct Expansion<S: Simd> {
    pub value: Lanes<S>,
    pub slope: Lanes<S>,
    pub curvature: Lanes<S>,
}

impl<S: Simd> Expansion<S> {
    #[inline(always)]
    fn zero(simd: S) -> Self {
        let zero = splat(simd, 0.0);
        Self { value: zero, slope: zero, curvature: zero }
    }

    #[inline(always)]
    fn plus(self, weight: Lanes<S>, other: Self) -> Self {
        Self {
            value: weight.mul_add(other.value, self.value),
            slope: weight.mul_add(other.slope, self.slope),
            curvature: weight.mul_add(other.curvature, self.curvature),
        }
    }
}

/// What a group's effects add to a cell's linear predictors, and its exponential.
#[derive(Clone, Copy)]
pub struct Shift<S: Simd> {
    pub size: Lanes<S>,
    pub factor: Lanes<S>,
}

/// What a family keeps of a cell's rows, to evaluate them quickly under any shared shift of `eta`.
pub type Digest<S> = [Lanes<S>; 3];

/// A row's log likelihood is `constant + normaliser + expand().value`.
///
/// Lanes hold draws in some algorithms and rows in others. All methods are inlined into their loops, so the parts of
/// an [`Expansion`] that a loop ignores cost nothing.
pub trait Likelihood: Sync + 'static {
    const TRAITS: Traits = Traits { n_auxiliary: 0, n_prepared: 0, quadratic: false };

    /// The part that depends on the data alone.
    fn constant(response: f64, trials: f64) -> f64;

    /// The part that depends on `eta`.
    fn expand<S: Simd>(row: Row<S>, eta: Lanes<S>, prepared: &[Lanes<S>]) -> Expansion<S>;

    /// Derives from the auxiliary parameters whatever rows would otherwise compute again and again.
    #[inline(always)]
    fn prepare<S: Simd>(_auxiliary: &[Lanes<S>], _prepared: &mut [Lanes<S>]) {}

    /// The part that depends on auxiliary parameters but not on `eta`, so quadrature needs it only once.
    #[inline(always)]
    fn normaliser<S: Simd>(row: Row<S>, _prepared: &[Lanes<S>]) -> Lanes<S> {
        splat(row.response.simd, 0.0)
    }

    /// Writes the whole log likelihood's derivative in each auxiliary parameter.
    #[inline(always)]
    fn auxiliary_slopes<S: Simd>(_row: Row<S>, _eta: Lanes<S>, _prepared: &[Lanes<S>], _out: &mut [Lanes<S>]) {}

    /// An optional shortcut for [`Kernel::slopes`], which leaves `eta` alone where it returns `None`.
    #[inline(always)]
    fn quick_slopes<S: Simd>(_simd: S, _rows: Rows, _eta: &mut [Lanes<S>]) -> Option<Lanes<S>> {
        None
    }

    /// With [`Self::expand_digest`], an optional shortcut for quadrature. It may keep a value for each row in `cache`.
    #[inline(always)]
    fn digest<S: Simd>(simd: S, _rows: Rows, _eta: &[Lanes<S>], _cache: &mut [Lanes<S>]) -> Digest<S> {
        [splat(simd, 0.0); 3]
    }

    /// The sum of [`Self::expand`] over a cell's rows at `eta + shift`, or `None` where the shortcut would overflow.
    #[inline(always)]
    fn expand_digest<S: Simd>(
        _rows: Rows,
        _digest: &Digest<S>,
        _cache: &[Lanes<S>],
        _shift: Shift<S>,
        _prepared: &[Lanes<S>],
    ) -> Option<Expansion<S>> {
        None
    }
}

/// A digest is accurate in absolute terms, which is not enough for a sum that is itself nearer to zero than this.
pub const SMALLEST_DIGESTED: f64 = 1.0;
/// Up to this shift, exp(eta) exp(shift) is right even where exp(eta) has underflowed.
const LARGEST_FACTORED_SHIFT: f64 = 600.0;

fn ln_factorial(count: f64) -> f64 {
    if count < 2.0 { 0.0 } else { libm::lgamma(count + 1.0) }
}
