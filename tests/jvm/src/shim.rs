//! One call in, one call out. Nothing here counts, buffers or orders signals.

use creditflow::{Error, Publisher, Subscriber, Subscription};
use jni::errors::{Result, ThrowRuntimeExAndDefault};
use jni::objects::{JClass, JObject};
use jni::refs::Global;
use jni::{Env, EnvUnowned, JValue, JavaVM, jni_mangle, jni_sig, jni_str};
use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

type BoxSubscriber = Box<dyn Subscriber<i64> + Send>;
type BoxPublisher = Box<dyn Publisher<i64> + Send + Sync>;
/// What a Java `Handle` points to.
type Owned = Box<dyn Any + Send + Sync>;

fn export<T: Any + Send + Sync>(value: T) -> i64 {
    Box::into_raw(Box::<Owned>::new(Box::new(value))) as i64
}

pub fn export_publisher(publisher: impl Publisher<i64> + Send + Sync + 'static) -> i64 {
    export::<BoxPublisher>(Box::new(publisher))
}

pub fn export_subscriber(subscriber: BoxSubscriber) -> i64 {
    export(Mutex::new(subscriber))
}

fn borrow<'h, T: Any>(env: &mut Env, handle: &'h JObject) -> Result<&'h T> {
    let address = env.get_field(handle, jni_str!("address"), jni_sig!("J"))?.j()?;
    // SAFETY: the address came from `export`, and is not freed while its `Handle` is reachable.
    let owned = unsafe { &*(address as *const Owned) };
    Ok(owned.downcast_ref().expect("the handle is of another type"))
}

/// The body of a native method. An error or a panic becomes a Java exception.
pub fn native<T: Default>(mut env: EnvUnowned, body: impl FnOnce(&mut Env) -> Result<T>) -> T {
    env.with_env(body).resolve::<ThrowRuntimeExAndDefault>()
}

/// Calls Java from any thread. An exception becomes a panic.
pub fn upcall<T>(body: impl FnOnce(&mut Env) -> Result<T>) {
    let called = JavaVM::singleton().and_then(|vm| vm.attach_current_thread(body));
    called.unwrap_or_else(|error| panic!("{error}"));
}

/// Calls a static method of `creditflow.Shim`, with the object that `$java` refers to first.
macro_rules! shim {
    ($java:expr, $name:literal, $signature:literal $(, $argument:expr)*) => {
        upcall(|env| {
            let arguments = [JValue::Object(&$java.0) $(, $argument)*];
            let class = jni_str!("creditflow/Shim");
            env.call_static_method(class, jni_str!($name), jni_sig!($signature), &arguments)?.v()
        })
    };
}

/// A Java publisher, subscriber, subscription or throwable.
#[derive(Debug)]
pub struct Java(pub Global<JObject<'static>>);

impl Java {
    pub fn new(env: &Env, object: &JObject) -> Result<Self> {
        env.new_global_ref(object).map(Self)
    }
}

impl fmt::Display for Java {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Java throwable")
    }
}

impl std::error::Error for Java {}

impl Publisher<i64> for Java {
    fn subscribe(&self, subscriber: BoxSubscriber) {
        let subscriber = JValue::Long(export_subscriber(subscriber));
        shim!(self, "callSubscribe", "(Lorg/reactivestreams/Publisher;J)V", subscriber);
    }
}

impl Subscriber<i64> for Java {
    fn on_subscribe(&mut self, subscription: Arc<dyn Subscription>) {
        let subscription = JValue::Long(export(subscription));
        shim!(self, "callOnSubscribe", "(Lorg/reactivestreams/Subscriber;J)V", subscription);
    }

    fn on_next(&mut self, item: i64) {
        shim!(self, "callOnNext", "(Lorg/reactivestreams/Subscriber;J)V", JValue::Long(item));
    }

    fn on_error(&mut self, error: Error) {
        upcall(|env| {
            let made;
            let throwable: &JObject = match error.downcast_ref::<Java>() {
                Some(original) => &original.0,
                None => {
                    made = throwable(env, &error)?;
                    &made
                }
            };
            let signature = jni_sig!("(Ljava/lang/Throwable;)V");
            env.call_method(&self.0, jni_str!("onError"), signature, &[throwable.into()])?.v()
        });
    }

    fn on_complete(&mut self) {
        upcall(|env| env.call_method(&self.0, jni_str!("onComplete"), jni_sig!("()V"), &[])?.v());
    }
}

fn throwable<'l>(env: &mut Env<'l>, error: &Error) -> Result<JObject<'l>> {
    let class = match error.kind() {
        creditflow::ErrorKind::InvalidRequest => jni_str!("java/lang/IllegalArgumentException"),
        _ => jni_str!("java/lang/RuntimeException"),
    };
    let message = env.new_string(error.to_string())?;
    env.new_object(class, jni_sig!("(Ljava/lang/String;)V"), &[JValue::Object(&message)])
}

impl Subscription for Java {
    fn request(&self, n: u64) {
        let n = JValue::Long(n.try_into().unwrap_or(i64::MAX));
        upcall(|env| env.call_method(&self.0, jni_str!("request"), jni_sig!("(J)V"), &[n])?.v());
    }

    fn cancel(&self) {
        upcall(|env| env.call_method(&self.0, jni_str!("cancel"), jni_sig!("()V"), &[])?.v());
    }
}

/// The lock only gives `&mut`. Waiting for it would put signals in order, so an overlap is a fault.
fn signal(env: &mut Env, handle: &JObject, call: impl FnOnce(&mut BoxSubscriber)) -> Result<()> {
    let subscriber = borrow::<Mutex<BoxSubscriber>>(env, handle)?;
    call(&mut subscriber.try_lock().expect("rule 1.3: signals must not overlap"));
    Ok(())
}

#[jni_mangle("creditflow.Shim")]
pub fn subscribe(env: EnvUnowned, _: JClass, handle: JObject, subscriber: JObject) {
    native(env, |env| {
        borrow::<BoxPublisher>(env, &handle)?.subscribe(Box::new(Java::new(env, &subscriber)?));
        Ok(())
    })
}

#[jni_mangle("creditflow.Shim")]
pub fn on_subscribe(env: EnvUnowned, _: JClass, handle: JObject, subscription: JObject) {
    native(env, |env| {
        let subscription = Arc::new(Java::new(env, &subscription)?);
        signal(env, &handle, |subscriber| subscriber.on_subscribe(subscription))
    })
}

#[jni_mangle("creditflow.Shim")]
pub fn on_next(env: EnvUnowned, _: JClass, handle: JObject, item: i64) {
    native(env, |env| signal(env, &handle, |subscriber| subscriber.on_next(item)))
}

#[jni_mangle("creditflow.Shim")]
pub fn on_error(env: EnvUnowned, _: JClass, handle: JObject, throwable: JObject) {
    native(env, |env| {
        let error = Error::new(Java::new(env, &throwable)?);
        signal(env, &handle, |subscriber| subscriber.on_error(error))
    })
}

#[jni_mangle("creditflow.Shim")]
pub fn on_complete(env: EnvUnowned, _: JClass, handle: JObject) {
    native(env, |env| signal(env, &handle, |subscriber| subscriber.on_complete()))
}

#[jni_mangle("creditflow.Shim")]
pub fn request(env: EnvUnowned, _: JClass, handle: JObject, n: i64) {
    // Rust has one invalid count, 0. A cast would make a negative one unbounded.
    let n = n.try_into().unwrap_or(0);
    native(env, |env| borrow::<Arc<dyn Subscription>>(env, &handle).map(|it| it.request(n)))
}

#[jni_mangle("creditflow.Shim")]
pub fn cancel(env: EnvUnowned, _: JClass, handle: JObject) {
    native(env, |env| borrow::<Arc<dyn Subscription>>(env, &handle).map(|it| it.cancel()))
}

#[jni_mangle("creditflow.Shim")]
pub fn free(env: EnvUnowned, _: JClass, address: i64) {
    native(env, |_| {
        // SAFETY: the `Handle`'s cleaner calls this once, when nothing can borrow from it any more.
        drop(unsafe { Box::from_raw(address as *mut Owned) });
        Ok(())
    })
}
