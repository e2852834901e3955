use super::page_yield::PageYield;
use crate::rt::{Executor, Task, yield_to_page};
use std::future::poll_fn;
use std::pin::pin;

/// JavaScript's event loop, in a page, a worker or node. Its tasks take turns with the page's events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Browser;

impl Browser {
    /// Runs `task`, which need not be `Send`, in the background.
    pub fn spawn_local(&self, task: impl Future<Output = ()> + 'static) {
        wasm_bindgen_futures::spawn_local(async {
            let (mut task, mut page) = (pin!(task), PageYield::NEW);
            poll_fn(|cx| {
                yield_to_page!(cx, page);
                task.as_mut().poll(cx)
            })
            .await;
        });
    }
}

impl Executor for Browser {
    fn spawn(&self, task: Task) {
        self.spawn_local(task);
    }

    fn may_block(&self) -> bool {
        false
    }
}
