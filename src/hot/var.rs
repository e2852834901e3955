use super::deliver::copy_to_all;
use crate::core::sync::Lock;
use crate::flux::prelude::*;
use crate::queue::fanout::{CloseOnDrop, Fanout, Overflow};
use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

/// A value behind an `Arc`, so that it is cloned outside the lock, and how often it has been set.
type Stamped = (u64, Arc<dyn Any + Send + Sync>);

/// One reading of each `Var`, by its address. All that is derived from it is consistent.
type Snapshot = BTreeMap<usize, Stamped>;

struct Root {
    value: Lock<Stamped>,
    changes: Arc<Fanout<()>>,
}

/// A current value with a flux of changes. Clones are the same variable.
///
/// It has all methods of [`Derived`], which make other values follow it as in a spreadsheet.
///
/// ```
/// # use creditflow::{*, testkit::*};
/// let (b, c) = (Var::new(1), Var::new(2));
/// let a = b.combine(&c, |b, c| b + c);
/// b.set(10);
/// assert_eq!(a.get(), 12);
/// ```
#[doc(alias("watch", "BehaviorSubject", "StateFlow"))]
pub struct Var<T> {
    view: Derived<T>,
    root: Arc<Root>,
    open: Arc<CloseOnDrop<()>>,
}

/// A value that follows one or more [`Var`]s.
///
/// It is computed when read, at most once for each change, and never from a mix of one variable's
/// old and new value. Threads that read it together while it is stale may each compute it.
pub struct Derived<T> {
    roots: Arc<BTreeMap<usize, Arc<Root>>>,
    compute: Arc<Compute<T>>,
}

type Compute<T> = dyn Fn(&Snapshot) -> Arc<T> + Send + Sync;

fn typed<T: Send + Sync + 'static>((_, value): &Stamped) -> Arc<T> {
    value.clone().downcast().expect("a variable keeps its type")
}

impl<T: Send + Sync + 'static> Var<T> {
    /// A variable that holds `value`.
    pub fn new(value: T) -> Self {
        let changes = Fanout::new();
        let open = Arc::new(CloseOnDrop(changes.clone()));
        let root = Arc::new(Root { value: Lock::new((0, Arc::new(value))), changes });
        let id = Arc::as_ptr(&root).addr();
        let roots = Arc::new([(id, root.clone())].into());
        let view = Derived { roots, compute: Arc::new(move |snapshot| typed(&snapshot[&id])) };
        Self { view, root, open }
    }

    /// Replaces the value. It never waits for a reader.
    pub fn set(&self, value: T) {
        self.replace(value, None);
    }

    /// Replaces the value with a function of it. If another thread gets in between, `f` runs again.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
    /// let count = Var::new(1);
    /// count.update(|count| count + 1);
    /// assert_eq!(count.get(), 2);
    /// ```
    pub fn update(&self, mut f: impl FnMut(&T) -> T) {
        loop {
            let seen = self.root.value.lock().clone();
            if self.replace(f(&typed(&seen)), Some(seen.0)) {
                return;
            }
        }
    }

    fn replace(&self, value: T, if_version: Option<u64>) -> bool {
        let mut other: Arc<dyn Any + Send + Sync> = Arc::new(value);
        let mut current = self.root.value.lock();
        if if_version.is_some_and(|version| version != current.0) {
            return false;
        }
        current.0 += 1;
        std::mem::swap(&mut current.1, &mut other);
        drop(current);
        let _no_readers = copy_to_all(&self.root.changes, &mut Some(()), false);
        true
    }
}

impl<T: Send + Sync + 'static> Derived<T> {
    fn snapshot(&self) -> Snapshot {
        self.roots.iter().map(|(id, root)| (*id, root.value.lock().clone())).collect()
    }

    /// The current value.
    pub fn get(&self) -> T
    where
        T: Clone,
    {
        T::clone(&(self.compute)(&self.snapshot()))
    }

    /// A value that is a function of this one.
    ///
    /// ```
    /// # use creditflow::{*, testkit::*};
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
        roots: Arc<BTreeMap<usize, Arc<Root>>>,
        f: impl Fn(&Snapshot) -> T + Send + Sync + 'static,
    ) -> Self {
        let (own, last) = (roots.clone(), Lock::new(None::<(Vec<u64>, Arc<T>)>));
        let compute = Arc::new(move |snapshot: &Snapshot| {
            let versions: Vec<_> = own.keys().map(|id| snapshot[id].0).collect();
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
    /// # use creditflow::{*, testkit::*};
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
        let changes = self.roots.values().map(|root| {
            Flux::new(root.changes.join(1, Overflow::DropNewest)).on_error_resume(|_| Flux::empty())
        });
        let (this, mut shown) = (self.clone(), None);
        Flux::merge_all(changes.collect::<Vec<_>>()).start_with([()]).filter_map(move |()| {
            let snapshot = this.snapshot();
            let version: u64 = snapshot.values().map(|(version, _)| version).sum();
            (shown.replace(version) != Some(version)).then(|| T::clone(&(this.compute)(&snapshot)))
        })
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
        Self { view: self.view.clone(), root: self.root.clone(), open: self.open.clone() }
    }
}

impl<T> Clone for Derived<T> {
    fn clone(&self) -> Self {
        Self { roots: self.roots.clone(), compute: self.compute.clone() }
    }
}

impl<T> std::fmt::Debug for Var<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Var").field("readers", &self.root.changes.readers()).finish_non_exhaustive()
    }
}

impl<T> std::fmt::Debug for Derived<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Derived").field("variables", &self.roots.len()).finish_non_exhaustive()
    }
}
