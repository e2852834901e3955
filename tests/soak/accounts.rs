//! What a graph with one terminal accepted, delivered and released, and whether that adds up.

use crate::audit::{Totals, ensure};
use crate::ledger::{Label, Record};
use creditflow::{Abandoned, Error, ErrorKind};
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Stop { after: Duration, grace: Duration },
    Take(usize),
    FailAt(usize),
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub ending: Ending,
    pub is_virtual: bool,
    /// A zip may find no partner for an item, whatever the grace.
    pub has_zip: bool,
    /// Each reader of a hub counts its own copy of an item.
    pub has_hub: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Unused,
    Acquired,
    Releasing,
    Released,
}

#[derive(Default)]
pub struct Resource {
    pub state: State,
    /// The edges upstream of it. Its own is the next.
    pub upstream: Range<usize>,
    /// The resources upstream that were still open when the release of this one began.
    pub overtook: Vec<usize>,
    pub at_return: State,
    /// One that nobody read is released too, but nothing waits for that.
    pub was_unused: bool,
    /// The graph's handovers downstream of it.
    pub handovers: Vec<(usize, usize)>,
}

impl Resource {
    fn is_open(&self) -> bool {
        matches!(self.state, State::Acquired | State::Releasing)
    }
}

/// Items go by their origin, which begins with the edge of their source.
pub struct Accounts {
    pub plan: Plan,
    pub accepted: BTreeSet<Label>,
    pub delivered: BTreeSet<Label>,
    pub resources: Vec<Resource>,
    end: Option<Result<(), Error>>,
}

impl Accounts {
    pub fn new(plan: Plan) -> Self {
        let (accepted, delivered, resources, end) = Default::default();
        Self { plan, accepted, delivered, resources, end }
    }

    pub fn begin_release(&mut self, index: usize) {
        let upstream = &self.resources[index].upstream;
        let is_overtaken =
            |other: &Resource| other.is_open() && upstream.contains(&other.upstream.end);
        self.resources[index].overtook =
            (0..index).filter(|other| is_overtaken(&self.resources[*other])).collect();
        let resource = &mut self.resources[index];
        resource.was_unused =
            std::mem::replace(&mut resource.state, State::Releasing) == State::Unused;
    }

    pub fn returned(&mut self, end: Result<(), Error>) {
        self.end = Some(end);
        self.resources.iter_mut().for_each(|resource| resource.at_return = resource.state);
    }

    pub fn audit(&self, edges: &[Record], totals: &mut Totals) -> Result<(), String> {
        let end = self.end.as_ref().ok_or("the terminal never returned")?;
        ensure!(self.delivered.is_subset(&self.accepted), "an item that was refused arrived");
        let mut grace_may_have_passed = false;
        if let Ending::Stop { grace, .. } = self.plan.ending {
            grace_may_have_passed = end.is_err() && grace < Duration::MAX;
            self.audit_stop(end, grace_may_have_passed, totals)?;
        } else if let Err(error) = end {
            ensure!(error.kind() == ErrorKind::Other, "the terminal failed with no cause: {error}");
        }
        for resource in &self.resources {
            let (edge, at_return) = (resource.upstream.end, resource.at_return);
            ensure!(!resource.is_open(), "the resource of edge {edge} was never released");
            if grace_may_have_passed || !self.is_awaited(resource, edges) {
                continue;
            }
            ensure!(
                at_return == State::Released,
                "the terminal returned with edge {edge} {at_return:?}"
            );
            let mut overtaken = resource.overtook.iter().map(|inner| &self.resources[*inner]);
            ensure!(
                !overtaken.any(|inner| self.is_awaited(inner, edges)),
                "edge {edge} was released before one upstream"
            );
            totals.releases_awaited += 1;
        }
        Ok(())
    }

    /// A hop waits only for a release that it knows of, and is sure to know once it has had an item.
    /// On threads it may be cancelled just as its source acquires a resource. And one that has yet
    /// to poll a shared input may be left to run that input's release.
    fn is_awaited(&self, resource: &Resource, edges: &[Record]) -> bool {
        let is_known = self.plan.is_virtual && resource.at_return != State::Unused
            || self.delivered.iter().any(|origin| resource.upstream.contains(&origin.0));
        let is_due =
            |(edge, period): &(usize, usize)| edges[*edge].seen.len().is_multiple_of(*period);
        is_known && !resource.was_unused && !resource.handovers.iter().any(is_due)
    }

    fn audit_stop(
        &self,
        end: &Result<(), Error>,
        is_late: bool,
        totals: &mut Totals,
    ) -> Result<(), String> {
        let lost: Vec<_> = self.accepted.difference(&self.delivered).collect();
        let (count, first) = (lost.len(), lost.first());
        let Err(error) = end else {
            ensure!(lost.is_empty(), "a clean stop lost {count} items, from {first:?}");
            totals.clean_stops += 1;
            return Ok(());
        };
        let abandoned = error.downcast_ref::<Abandoned>().filter(|_| is_late || self.plan.has_zip);
        let items = abandoned.ok_or(format!("the stop failed with no cause: {error}"))?.items;
        let adds_up = if self.plan.has_hub { items >= count } else { items == count };
        ensure!(adds_up, "the stop lost {count} items, from {first:?}, and counted {items}");
        totals.failed_stops += 1;
        totals.abandoned += count;
        Ok(())
    }
}
