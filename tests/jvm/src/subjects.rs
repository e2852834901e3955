//! The publishers, subscribers and processors under test.

use crate::shim::{Java, export_publisher, export_subscriber, native, upcall};
use creditflow::rt::{self, Executor};
use creditflow::{
    BoxFlux, Error, Flux, FluxProcessor, Publisher, Share, SubmissionPublisher, Subscriber,
    Subscription,
};
use jni::objects::{JClass, JObject, JString};
use jni::{EnvUnowned, JValue, jni_mangle, jni_sig, jni_str};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, LazyLock, Once};
use tokio::runtime::Runtime;

fn tokio() -> rt::Tokio {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.handle().clone().into()
}

/// `count` numbers, or `failure` if it is not null, from the kind of publisher that is named.
#[jni_mangle("creditflow.Rust")]
pub fn new_numbers(env: EnvUnowned, _: JClass, kind: JString, count: i64, failure: JObject) -> i64 {
    native(env, |env| {
        let failure = (!failure.is_null()).then(|| Java::new(env, &failure)).transpose()?;
        let failure = failure.map(Error::new);
        Ok(match kind.to_string().as_str() {
            "publisher" => {
                export_publisher(Flux::publisher(rt::Threads, move || numbers(count, &failure)))
            }
            "into_publisher" => {
                export_publisher(numbers(count, &failure).into_publisher(rt::Threads))
            }
            "threads" => hopping(rt::Threads, count, failure),
            "tokio" => hopping(tokio(), count, failure),
            "smol" => hopping(rt::Smol, count, failure),
            "async-std" => hopping(rt::AsyncStd, count, failure),
            "hub" => export_publisher(numbers(count, &failure).share(Share::default())),
            "submission" => submitting(count, failure),
            unknown => panic!("no publisher is called {unknown}"),
        })
    })
}

fn numbers(count: i64, failure: &Option<Error>) -> BoxFlux<'static, i64, Error> {
    match failure {
        None => Flux::iter(0..count).fallible().boxed(),
        Some(error) => Flux::error(error.clone()).boxed(),
    }
}

fn hopping(executor: impl Executor + Clone, count: i64, failure: Option<Error>) -> i64 {
    let far = executor.clone();
    export_publisher(Flux::publisher(executor, move || {
        numbers(count, &failure).run_on(far.clone())
    }))
}

fn submitting(count: i64, failure: Option<Error>) -> i64 {
    let publisher = SubmissionPublisher::new();
    if let Some(error) = failure {
        publisher.fail(error);
        return export_publisher(publisher);
    }
    let (producer, once) = (publisher.clone(), Once::new());
    let start = move || {
        let producer = producer.clone();
        once.call_once(|| {
            rt::Threads.spawn_blocking(Box::new(move || {
                let _deserted = (0..count).try_for_each(|x| producer.submit_blocking(x));
                producer.close();
            }));
        });
    };
    export_publisher(OnRequest(publisher, Arc::new(start)))
}

/// Forwards every call unchanged, and tells of each request. The TCK expects every subscriber to see
/// every item, so the producer of a hot publisher must not start before they have all joined.
struct OnRequest<T>(T, Arc<dyn Fn() + Send + Sync>);

impl Publisher<i64> for OnRequest<SubmissionPublisher<i64>> {
    fn subscribe(&self, subscriber: Box<dyn Subscriber<i64> + Send>) {
        self.0.subscribe(Box::new(OnRequest(subscriber, self.1.clone())));
    }
}

impl<S: Subscriber<i64>> Subscriber<i64> for OnRequest<S> {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        self.0.on_subscribe(Arc::new(OnRequest(subscription, self.1.clone())));
    }

    fn on_next(&mut self, item: i64) {
        self.0.on_next(item);
    }

    fn on_error(&mut self, error: Error) {
        self.0.on_error(error);
    }

    fn on_complete(&mut self) {
        self.0.on_complete();
    }
}

impl Subscription for OnRequest<Arc<dyn Subscription>> {
    fn request(&self, n: u64) {
        self.0.request(n);
        self.1();
    }

    fn cancel(&self) {
        self.0.cancel();
    }
}

#[jni_mangle("creditflow.Rust")]
pub fn new_relay(env: EnvUnowned, _: JClass, upstream: JObject) -> i64 {
    native(env, |env| {
        let items = Flux::from_publisher(Java::new(env, &upstream)?);
        Ok(export_publisher(items.into_publisher(rt::Threads)))
    })
}

#[jni_mangle("creditflow.Rust")]
pub fn new_processor<'l>(mut env: EnvUnowned<'l>, _: JClass<'l>) -> JObject<'l> {
    let outcome = env.with_env(|env| {
        let identity = FluxProcessor::new(rt::Threads, |items| items);
        let sides = [export_subscriber(Box::new(identity.clone())), export_publisher(identity)];
        let class = jni_str!("creditflow/Shim$RustProcessor");
        env.new_object(class, jni_sig!("(JJ)V"), &sides.map(JValue::Long))
    });
    outcome.resolve::<jni::errors::ThrowRuntimeExAndDefault>()
}

/// Calls a Java `LongConsumer`.
fn accept(consumer: &Java, value: i64) {
    let value = [JValue::Long(value)];
    upcall(|env| env.call_method(&consumer.0, jni_str!("accept"), jni_sig!("(J)V"), &value)?.v());
}

#[jni_mangle("creditflow.Rust")]
pub fn new_doubled(env: EnvUnowned, _: JClass, upstream: JObject, limit: i64) -> i64 {
    native(env, |env| {
        let items = Flux::from_publisher(Java::new(env, &upstream)?);
        let doubled = items.map(|x| x * 2).take(limit as usize);
        Ok(export_publisher(doubled.into_publisher(tokio())))
    })
}

#[jni_mangle("creditflow.Rust")]
pub fn new_watched(
    env: EnvUnowned,
    _: JClass,
    count: i64,
    on_demand: JObject,
    on_item: JObject,
    on_cancel: JObject,
) -> i64 {
    native(env, |env| {
        let (on_demand, on_item) = (Java::new(env, &on_demand)?, Java::new(env, &on_item)?);
        let on_cancel = Java::new(env, &on_cancel)?;
        let source = Flux::iter(0..count)
            .inspect_demand(move |n| accept(&on_demand, n.try_into().unwrap_or(i64::MAX)))
            .inspect(move |x| accept(&on_item, *x))
            .inspect_cancel(move || {
                let (name, signature) = (jni_str!("run"), jni_sig!("()V"));
                upcall(|env| env.call_method(&on_cancel.0, name, signature, &[])?.v());
            });
        Ok(export_publisher(source.run_on(tokio()).map(|x| x * 2).into_publisher(rt::Threads)))
    })
}

static PANICS: AtomicI32 = AtomicI32::new(0);

/// Executors swallow the panic of a task, and no test would see it.
#[jni_mangle("creditflow.Rust")]
pub fn watch_panics(_env: EnvUnowned, _: JClass) {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICS.fetch_add(1, Ordering::Relaxed);
        print(panic);
    }));
}

#[jni_mangle("creditflow.Rust")]
pub fn panics(_env: EnvUnowned, _: JClass) -> i32 {
    PANICS.load(Ordering::Relaxed)
}
