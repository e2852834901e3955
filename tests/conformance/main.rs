//! The crate's own types pass the conformance checks, and each check catches a broken one.

mod own;
mod publishers;
mod sources;
mod subscribers;

use creditflow::testkit::{Conformance, Violation, ms};

/// A broken implementation has to be waited out, so the patience is short. The quiet time is long,
/// so that a thread that is kept off a busy machine's cores does not pass for a silent one.
fn hasty() -> Conformance {
    Conformance::new().patience(ms(500)).quiet(ms(200))
}

/// Runs the cases side by side. `None` is a case that must pass.
fn assert_caught<F: Copy + std::fmt::Debug + Send + Sync>(
    cases: &[(F, Option<&str>)],
    check: fn(F) -> Result<(), Violation>,
) {
    std::thread::scope(|scope| {
        for &(flaw, rule) in cases {
            scope.spawn(move || {
                let violation = check(flaw).err();
                assert_eq!(
                    violation.as_ref().map(|seen| seen.rule),
                    rule,
                    "{flaw:?}: {violation:?}"
                );
            });
        }
    });
}
