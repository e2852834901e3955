//! A current value, and values that follow it.

mod cell;
mod changes;

use crate::core::sync::Lock;
use crate::flux::prelude::*;
use cell::{Stamped, VarCell};
use changes::Changes;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

/// One reading of each `Var`, sorted by its address. All that is derived from it is consistent.
type Snapshot = [(usize, Stamped)];

fn reading(snapshot: &Snapshot, id: usize) -> &Stamped {
    &snapshot[snapshot.partition_point(|(other, _)| *other < id)].1
}

/// Completes the readers when the last clone of a `Var` is dropped.
struct Owner(Arc<VarCell>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A current value with a flux of changes. Clones are the same variable.
///
/// It has all methods of [`Derived`], which make other values follow it as in a spreadsheet.
///
/// ```
/// use creditflow::{testkit::*, *};
/// let (b, c) = (Var::new(1), Var::new(2));
/// let a = b.combine(&c, |b, c| b + c);
/// b.set(10);
/// assert_eq!(a.get(), 12);
/// ```
#[doc(alias("watch", "BehaviorSubject", "StateFlow"))]
pub struct Var<T> {
    view: Derived<T>,
    owner: Arc<Owner>,
}

/// A value that follows one or more [`Var`]s.
///
/// It is computed when read, at most once for each change, and never from a mix of one variable's
/// old and new value. Threads that read it together while it is stale may each compute it.
pub struct Derived<T> {
    roots: Arc<BTreeMap<usize, Arc<VarCell>>>,
    compute: Arc<Compute<T>>,
}

type Compute<T> = dyn Fn(&Snapshot) -> Arc<T> + Send + Sync;

fn typed<T: Send + Sync + 'static>((_, value): &Stamped) -> Arc<T> {
    value.clone().downcast().expect("a variable keeps its type")
}

impl<T: Send + Sync + 'static> Var<T> {
    /// A variable that holds `value`.
    pub fn new(value: T) -> Self {
        let root = Arc::new(VarCell::new(Arc::new(value)));
        let id = Arc::as_ptr(&root).addr();
        let roots = Arc::new([(id, root.clone())].into());
        let view = Derived {
            roots,
            compute: Arc::new(move |snapshot: &Snapshot| typed(reading(snapshot, id))),
        };
        Self { view, owner: Arc::new(Owner(root)) }
    }

    /// Replaces the value. It never waits for a reader.
    pub fn set(&self, value: T) {
        self.owner.0.replace(Arc::new(value), None);
    }

    /// Replaces the value with a function of it. If another thread gets in between, `f` runs again.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let count = Var::new(1);
    /// count.update(|count| count + 1);
    /// assert_eq!(count.get(), 2);
    /// ```
    pub fn update(&self, mut f: impl FnMut(&T) -> T) {
        loop {
            let seen = self.owner.0.read();
            if self.owner.0.replace(Arc::new(f(&typed(&seen))), Some(seen.0)) {
                return;
            }
        }
    }
}

impl<T: Send + Sync + 'static> Derived<T> {
    /// The current value.
    pub fn get(&self) -> T
    where
        T: Clone,
    {
        let snapshot = Vec::from_iter(self.roots.iter().map(|(id, root)| (*id, root.read())));
        T::clone(&(self.compute)(&snapshot))
    }

    /// A value that is a function of this one.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// assert_eq!(Var::new(2).map(|x| x * 10).get(), 20);
    /// ```
    pub fn map<U: Send + Sync + 'static>(
        &self,
        f: impl Fn(&T) -> U + Send + Sync + 'static,
    ) -> Derived<U> {
        let compute = self.compute.clone();
        Derived::remembering(self.roots.clone(), move |snapshot| f(&compute(snapshot)))
    }

    /// A value that is a function of this one and `other`. [`Var`] has an example.
    pub fn combine<U: 'static, V: Send + Sync + 'static>(
        &self,
        other: &Derived<U>,
        f: impl Fn(&T, &U) -> V + Send + Sync + 'static,
    ) -> Derived<V> {
        let roots = self.roots.iter().chain(&*other.roots).map(|(id, root)| (*id, root.clone()));
        let (left, right) = (self.compute.clone(), other.compute.clone());
        Derived::remembering(Arc::new(roots.collect()), move |snapshot| {
            f(&left(snapshot), &right(snapshot))
        })
    }

    fn remembering(
        roots: Arc<BTreeMap<usize, Arc<VarCell>>>,
        f: impl Fn(&Snapshot) -> T + Send + Sync + 'static,
    ) -> Self {
        let (own, last) = (roots.clone(), Lock::new(None::<(Vec<u64>, Arc<T>)>));
        let compute = Arc::new(move |snapshot: &Snapshot| {
            let versions: Vec<_> = own.keys().map(|id| reading(snapshot, *id).0).collect();
            let known =
                last.lock().as_ref().filter(|last| last.0 == versions).map(|last| last.1.clone());
            known.unwrap_or_else(|| {
                let value = Arc::new(f(snapshot));
                let _outdated = last.lock().replace((versions, value.clone()));
                value
            })
        });
        Self { roots, compute }
    }

    /// The current value, and then the newest after each change. A slow reader skips to the newest.
    /// It completes when every variable behind it has been dropped.
    ///
    /// ```
    /// use creditflow::{testkit::*, *};
    /// let level = Var::new(0);
    /// let mut levels = level.flux();
    /// assert_eq!(run(levels.next()), Some(Ok(0)));
    /// (1..=9).for_each(|x| level.set(x));
    /// drop(level);
    /// assert_eq!(values(levels), [9]);
    /// ```
    pub fn flux(&self) -> Flux<impl Source<Item = T, Error = Infallible> + use<T>>
    where
        T: Clone,
    {
        let compute = self.compute.clone();
        let value = move |snapshot: &Snapshot| T::clone(&compute(snapshot));
        Flux::new(Changes::new(self.roots.values().cloned(), value))
    }
}

impl<T> Deref for Var<T> {
    type Target = Derived<T>;

    fn deref(&self) -> &Derived<T> {
        &self.view
    }
}

impl<T> Clone for Var<T> {
    fn clone(&self) -> Self {
        Self { view: self.view.clone(), owner: self.owner.clone() }
    }
}

impl<T> Clone for Derived<T> {
    fn clone(&self) -> Self {
        Self { roots: self.roots.clone(), compute: self.compute.clone() }
    }
}

impl<T> std::fmt::Debug for Var<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Var").field("changes", &self.owner.0.read().0).finish_non_exhaustive()
    }
}

impl<T> std::fmt::Debug for Derived<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Derived").field("variables", &self.roots.len()).finish_non_exhaustive()
    }
}
