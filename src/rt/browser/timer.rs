//! Timers on `setTimeout` that never fire early.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::task::{Context, Poll, Waker};
use wasm_bindgen::prelude::*;
use web_time::Instant;

thread_local! {
    /// JavaScript values stay here, since a timer must be `Send`.
    static WAITING: RefCell<BTreeMap<u64, Waiting>> = const { RefCell::new(BTreeMap::new()) };
    static NEXT_ID: Cell<u64> = const { Cell::new(0) };
    static ON_TIMEOUT: Closure<dyn Fn(u64)> = Closure::new(on_timeout);
}

pub(crate) struct SystemTimer {
    id: u64,
}

impl Default for SystemTimer {
    fn default() -> Self {
        Self { id: NEXT_ID.replace(NEXT_ID.get() + 1) }
    }
}

impl SystemTimer {
    pub fn poll(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        let earlier = remove(self.id);
        if deadline <= Instant::now() {
            return Poll::Ready(());
        }
        let timeout = match earlier {
            Some(earlier) if earlier.deadline == deadline => earlier.timeout,
            _ => Timeout::set(self.id, deadline),
        };
        insert(self.id, Waiting { deadline, waker: cx.waker().clone(), timeout });
        Poll::Pending
    }
}

impl Drop for SystemTimer {
    fn drop(&mut self) {
        remove(self.id);
    }
}

struct Waiting {
    deadline: Instant,
    waker: Waker,
    timeout: Timeout,
}

fn insert(id: u64, waiting: Waiting) {
    WAITING.with_borrow_mut(|all| all.insert(id, waiting));
}

fn remove(id: u64) -> Option<Waiting> {
    WAITING.with_borrow_mut(|all| all.remove(&id))
}

/// An alarm trusts a built-in timer to wake it at the deadline, so an early one is set again here.
fn on_timeout(id: u64) {
    let Some(waiting) = remove(id) else { return };
    if Instant::now() < waiting.deadline {
        insert(id, Waiting { timeout: Timeout::set(id, waiting.deadline), ..waiting });
    } else {
        waiting.waker.wake();
    }
}

/// A call of `setTimeout`, which is cleared on drop.
struct Timeout(JsValue);

impl Timeout {
    fn set(id: u64, deadline: Instant) -> Self {
        let left = deadline.saturating_duration_since(Instant::now());
        // A delay beyond `i32::MAX` would fire at once.
        let millis = i32::try_from(left.as_nanos().div_ceil(1_000_000)).unwrap_or(i32::MAX);
        Self(ON_TIMEOUT.with(|handler| set_timeout(handler, millis, id)))
    }
}

impl Drop for Timeout {
    fn drop(&mut self) {
        clear_timeout(&self.0);
    }
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(handler: &Closure<dyn Fn(u64)>, millis: i32, id: u64) -> JsValue;
    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(timeout: &JsValue);
}
