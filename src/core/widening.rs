use super::credit::Credit;

/// Widens the demand of an operator that drops items, by as many as it has dropped lately.
///
/// The demand doubles with each round that brings no match, so a sparse match costs a paged source
/// few calls. Each match forgets an eighth, so the demand does not grow with the age of the flux.
#[derive(Clone, Copy, Debug, Default)]
pub struct Widening(usize);

impl Widening {
    /// An item was read, and nothing came of it.
    #[inline]
    pub fn dropped(&mut self) {
        self.0 = self.0.saturating_add(1);
    }

    /// An item was emitted.
    #[inline]
    pub fn emitted(&mut self) {
        self.0 -= self.0.div_ceil(8);
    }

    /// An item that was counted as dropped led to output after all.
    #[inline]
    pub(crate) fn emitted_later(&mut self) {
        self.0 = self.0.saturating_sub(1);
        self.emitted();
    }

    /// The credit to show upstream.
    #[inline]
    pub fn apply(self, credit: Credit<'_>) -> Credit<'_> {
        credit.widened(self.0)
    }
}
