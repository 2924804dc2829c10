//! Waiting on events, with hangs turned into failures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use suspend_point::{Builder, Error, Mode, NativeStack, Remote, Thread, World};

#[path = "../common/mod.rs"]
mod common;
pub use common::*;

/// Runs a test, and fails it if it hangs.
pub fn watched(test: impl FnOnce() + Send + 'static) {
    within(LONG, test);
}

/// How often the calling thread has gone to sleep.
#[cfg(target_os = "linux")]
pub fn sleeps() -> usize {
    // SAFETY: all zeros is a valid `rusage`, and the call writes only to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::getrusage(libc::RUSAGE_THREAD, &mut usage), 0);
        usage.ru_nvcsw as usize
    }
}

#[track_caller]
pub fn panics_with<R>(expected: &str, f: impl FnOnce() -> R) {
    let panic = catch_unwind(AssertUnwindSafe(f)).err().expect("there was no panic");
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap();
    assert!(text.contains(expected), "the panic said {text:?}");
}

#[track_caller]
pub fn stragglers<R>(result: Result<R, Error>) -> Vec<String> {
    match result.err() {
        Some(Error::Timeout { stragglers, .. }) => {
            stragglers.iter().map(|thread| thread.name().to_owned()).collect()
        }
        other => panic!("expected a timeout, got {other:?}"),
    }
}

/// A world whose reports come at once, and down a channel.
pub fn reporting() -> (World<u64>, mpsc::Receiver<String>) {
    let (send, reports) = mpsc::channel();
    let hook = move |late: suspend_point::Late<'_>| _ = send.send(late.to_string());
    (World::builder().on_late(Duration::from_millis(1), hook).build(), reports)
}

/// A world that saves stacks, or else the test is [skipped].
pub fn saving_stacks() -> Option<World<u64>> {
    World::builder().save_stacks().map(Builder::build).map_err(skipped).ok()
}

/// A handle that is cooperative already.
pub fn running(world: &World<u64>, name: &str) -> Thread<u64> {
    let thread = world.attach(name, 0);
    thread.set_mode(Mode::Cooperative);
    thread
}

/// Whether any request or interrupt is in the thread's poll word.
pub fn is_armed<T>(thread: &Thread<T>) -> bool {
    poll_word(thread) != 0
}

pub fn poll_word<T>(thread: &Thread<T>) -> u32 {
    use std::sync::atomic::{AtomicU32, Ordering};
    // SAFETY: the word lives as long as the handle, and is only accessed atomically.
    unsafe { AtomicU32::from_ptr(thread.poll_word().cast_mut()) }.load(Ordering::Relaxed)
}

/// Whether one part of a stack has the complement of `hidden`, so that the scan cannot find its own copy.
pub fn has_word(stack: &NativeStack, hidden: usize) -> bool {
    // SAFETY: the stop is in force, and the range is aligned.
    let read = |at: usize| unsafe { (at as *const usize).read_volatile() };
    let frames = stack.frames().step_by(size_of::<usize>()).map(read);
    frames
        .chain(stack.registers().iter().copied())
        .any(|word| !word == std::hint::black_box(hidden))
}

/// A thread that is cooperative from the start, and counts its polls in its state.
pub struct Worker {
    pub remote: Remote,
    handle: JoinHandle<u64>,
}

impl Worker {
    const QUIT: u32 = 1;

    pub fn start(world: &World<u64>, name: &str) -> Self {
        let me = running(world, name);
        let remote = me.remote().clone();
        let handle = thread::spawn(move || {
            while me.poll() & Self::QUIT == 0 {
                me.with_state(|count| *count += 1);
                thread::yield_now();
            }
            me.detach()
        });
        Self { remote, handle }
    }

    pub fn count(&self, world: &World<u64>) -> u64 {
        world.request().handshake(self.remote.id(), |count| *count).unwrap()
    }

    /// Hangs if the thread is still stopped or held.
    pub fn finish(self) -> u64 {
        self.remote.interrupt(Self::QUIT);
        self.handle.join().unwrap()
    }
}

/// A task with an executor of its own, which polls when the test says so.
pub struct Polled<'a, R> {
    future: Pin<Box<dyn Future<Output = R> + Send + 'a>>,
    alarm: Arc<Alarm>,
}

struct Alarm(AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

impl<'a, R> Polled<'a, R> {
    pub fn new(future: impl Future<Output = R> + Send + 'a) -> Self {
        Self { future: Box::pin(future), alarm: Arc::new(Alarm(AtomicBool::new(true))) }
    }

    pub fn poll(&mut self) -> Poll<R> {
        self.alarm.0.store(false, SeqCst);
        self.future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.alarm.clone())))
    }

    pub fn is_woken(&self) -> bool {
        self.alarm.0.load(SeqCst)
    }

    /// Polls whenever it is woken, until `is_done`.
    pub fn serve_until(&mut self, is_done: impl Fn() -> bool) {
        while !is_done() {
            assert!(!self.is_woken() || self.poll().is_pending(), "the task ended");
            thread::yield_now();
        }
    }
}

/// Counts the values that it has made and that are still alive.
#[derive(Default)]
pub struct Census(Arc<()>);

impl Census {
    pub fn value(&self) -> Arc<()> {
        self.0.clone()
    }

    /// A closure that counts until it has run.
    pub fn closure(&self) -> impl FnOnce() + Send + use<> {
        let value = self.value();
        move || drop(value)
    }

    pub fn alive(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// Returns once the helper is inside a deferred closure, which ends when the result is dropped.
pub fn stuck_closure(world: &World<u64>) -> mpsc::Sender<()> {
    let ((send, has_begun), (release, released)) = (mpsc::channel(), mpsc::channel());
    world.defer(move || _ = (send.send(()), released.recv()));
    has_begun.recv().unwrap();
    release
}

/// Calls a closure when it is dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
