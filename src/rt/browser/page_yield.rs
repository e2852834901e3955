//! Lets the page handle its events while chains are busy.
//!
//! A woken task runs as a microtask, and JavaScript runs all of those before any timer, input or
//! paint. So a chain that yields by waking itself, or two that wake each other, would freeze the page.
//! The outermost poll of a chain therefore hands down a waker that holds wakes back once microtasks
//! have run for a few milliseconds, until the event loop has taken a turn.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};
use std::time::Duration;
use wasm_bindgen::prelude::*;
use web_time::Instant;

/// A quarter of a frame at 60 Hz.
const BUSY_LIMIT: Duration = Duration::from_millis(4);

thread_local! {
    /// The time of the first wake since the event loop's last turn.
    static BUSY_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
    static HELD: RefCell<Vec<Arc<PageWaker>>> = const { RefCell::new(Vec::new()) };
    static IN_POLL: Cell<bool> = const { Cell::new(false) };
}

/// Keeps a chain's waker from poll to poll, so that the stages see that it has not changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct PageYield(Option<Arc<PageWaker>>);

impl PageYield {
    pub const NEW: Self = Self(None);

    /// Begins a poll of `task`. It is `None` inside another such poll, whose stages would take a
    /// wake that is held back for an idle input.
    pub fn enter(&mut self, task: &Waker) -> Option<Outermost> {
        if IN_POLL.replace(true) {
            return None;
        }
        self.0.take_if(|known| !known.task.will_wake(task));
        let new = || Arc::new(PageWaker { task: task.clone(), is_held: AtomicBool::new(false) });
        Some(Outermost { waker: self.0.get_or_insert_with(new).clone().into() })
    }
}

/// The outermost poll, which lasts until this is dropped.
pub(crate) struct Outermost {
    pub waker: Waker,
}

impl Drop for Outermost {
    fn drop(&mut self) {
        IN_POLL.set(false);
    }
}

#[derive(Debug)]
struct PageWaker {
    task: Waker,
    is_held: AtomicBool,
}

impl Wake for PageWaker {
    fn wake(self: Arc<Self>) {
        if busy_since().elapsed() < BUSY_LIMIT {
            self.task.wake_by_ref();
        } else if !self.is_held.swap(true, Ordering::Relaxed) {
            HELD.with_borrow_mut(|held| held.push(self));
        }
    }
}

/// Starts the count, unless it is running.
fn busy_since() -> Instant {
    let since = BUSY_SINCE.get().unwrap_or_else(|| {
        on_next_turn(release);
        Instant::now()
    });
    BUSY_SINCE.set(Some(since));
    since
}

fn release() {
    BUSY_SINCE.set(None);
    for held in HELD.take() {
        held.is_held.store(false, Ordering::Relaxed);
        busy_since();
        held.task.wake_by_ref();
    }
}

/// Uses a message, since `setTimeout` waits at least 4 ms, and a second in a hidden tab. The channel
/// is new each time: node handles a port's messages back to back, and does not exit while one is open.
fn on_next_turn(call: fn()) {
    let channel = MessageChannel::new();
    let port = channel.port1();
    channel.port1().set_onmessage(&Closure::once_into_js(move || {
        port.close();
        call();
    }));
    channel.port2().post_message(&JsValue::NULL);
}

#[wasm_bindgen]
extern "C" {
    type MessageChannel;
    #[wasm_bindgen(constructor)]
    fn new() -> MessageChannel;
    #[wasm_bindgen(method, getter)]
    fn port1(this: &MessageChannel) -> MessagePort;
    #[wasm_bindgen(method, getter)]
    fn port2(this: &MessageChannel) -> MessagePort;

    type MessagePort;
    #[wasm_bindgen(method, setter)]
    fn set_onmessage(this: &MessagePort, handler: &JsValue);
    #[wasm_bindgen(method, js_name = postMessage)]
    fn post_message(this: &MessagePort, message: &JsValue);
    #[wasm_bindgen(method)]
    fn close(this: &MessagePort);
}
