//! What `tests/common` is to the native tests. A test returns at once, and its tasks run afterwards.

#[path = "../../common/chains.rs"]
mod chains;

pub use chains::*;
use creditflow::rt::{self, Executor, Task};
use std::sync::Arc;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = runner)]
    fn begin();
    #[wasm_bindgen(js_namespace = runner)]
    fn finish();
    #[wasm_bindgen(js_namespace = runner)]
    fn fail(message: &str);
    /// Adds a measurement to the test's line.
    #[wasm_bindgen(js_namespace = runner)]
    pub fn note(text: &str);
    /// Has `setTimeout` fire after `factor` times its delay.
    #[wasm_bindgen(js_namespace = runner, js_name = scaleTimers)]
    pub fn scale_timers(factor: f64);
    #[wasm_bindgen(js_namespace = runner, js_name = timersSet)]
    pub fn timers_set() -> u32;
    #[wasm_bindgen(js_namespace = runner)]
    fn delay(millis: u32) -> js_sys::Promise;
}

/// Waits on a plain JavaScript timer, and gives the milliseconds until that fired.
pub async fn js_delay(millis: u32) -> f64 {
    JsFuture::from(delay(millis)).await.unwrap().as_f64().unwrap()
}

/// Runs `test` as a user would, on an executor that knows nothing of creditflow.
pub fn run(test: impl Future<Output = ()> + 'static) {
    std::panic::set_hook(Box::new(|panic| fail(&panic.to_string())));
    begin();
    spawn_local(async {
        test.await;
        finish();
    });
}

/// A user's own executor.
pub struct Microtasks;

impl Executor for Microtasks {
    fn spawn(&self, task: Task) {
        spawn_local(task);
    }
}

/// Runs `test` with each executor.
pub fn on_each<F: Future<Output = ()>>(test: impl Fn(Arc<dyn Executor>) -> F + 'static) {
    run(async move {
        test(Arc::new(rt::Browser)).await;
        test(Arc::new(Microtasks)).await;
    });
}

/// Runs `test` on each executor, with each.
pub fn on_each_pair<F: Future<Output = ()>>(
    test: impl Fn(Arc<dyn Executor>) -> F + Copy + 'static,
) {
    on_each(test);
    on_each(move |executor| async move {
        let (done, is_done) = futures::channel::oneshot::channel();
        rt::Browser.spawn_local(async move {
            test(executor).await;
            done.send(()).unwrap();
        });
        is_done.await.unwrap();
    });
}
