//! Threads to freeze, and processes to test in.

use std::process::Output;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use suspend_point::freeze::{self, FreezeError, Target};

#[path = "../common/mod.rs"]
mod common;
pub use common::*;

/// Runs a test while no other does, since one freeze runs at a time, and fails it if it hangs.
pub fn alone(test: impl FnOnce() + Send + 'static) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    within(LONG / 2, test);
}

/// As [`alone`], for a test that freezes threads as they start others.
pub fn beside_spawning(test: impl FnOnce() + Send + 'static) {
    match emulator() {
        Some(_) => skipped("QEMU sleeps with every signal blocked while it starts a thread"),
        None => alone(test),
    }
}

/// Runs the calling test again in a new process, where this runs `test` and ends the process.
pub fn in_new_process(test: impl FnOnce() + Send + 'static) -> Output {
    const IS_CHILD: &str = "FREEZE_TEST_CHILD";
    if std::env::var_os(IS_CHILD).is_some() {
        alone(test);
        std::process::exit(0);
    }
    let output = this_test().arg("--nocapture").env(IS_CHILD, "1").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"), "{output:?}");
    output
}

/// For a test that changes what belongs to the whole process.
#[cfg(target_os = "linux")]
pub fn passes_in_new_process(test: impl FnOnce() + Send + 'static) {
    let output = in_new_process(test);
    assert!(output.status.success(), "{}: {}", output.status, output.stderr.escape_ascii());
}

pub fn freeze_and_thaw(target: &Target, timeout: Duration) -> Result<(), FreezeError> {
    // SAFETY: the thaw follows at once.
    unsafe { target.freeze(timeout) }.map(drop)
}

#[derive(Default)]
pub struct Shared {
    pub done: AtomicBool,
    pub laps: AtomicU64,
}

impl Shared {
    pub fn spin(&self) {
        while !self.done.load(SeqCst) {
            self.laps.fetch_add(1, SeqCst);
        }
    }

    pub fn doze(&self) {
        while !self.done.load(SeqCst) {
            self.laps.fetch_add(1, SeqCst);
            thread::sleep(SHORT);
        }
    }
}

/// A registered thread that runs `body`, which counts a lap once it is under way.
pub struct Subject<R> {
    pub target: Target,
    pub shared: Arc<Shared>,
    handle: JoinHandle<R>,
}

impl<R: Send + 'static> Subject<R> {
    pub fn start(body: impl FnOnce(&Shared) -> R + Send + 'static) -> Self {
        Self::start_by(freeze::register_thread, body)
    }

    pub fn start_by(
        register: impl FnOnce() -> std::io::Result<freeze::Registration> + Send + 'static,
        body: impl FnOnce(&Shared) -> R + Send + 'static,
    ) -> Self {
        let (shared, (send, targets)) = (Arc::<Shared>::default(), mpsc::channel());
        let theirs = shared.clone();
        let handle = thread::spawn(move || {
            let registration = register().unwrap();
            send.send(registration.target()).unwrap();
            body(&theirs)
        });
        let target = targets.recv().unwrap();
        until(|| shared.laps.load(SeqCst) > 0);
        Self { target, shared, handle }
    }

    pub fn laps(&self) -> u64 {
        self.shared.laps.load(SeqCst)
    }

    pub fn finish(self) -> R {
        self.shared.done.store(true, SeqCst);
        self.join()
    }

    /// Waits for someone else to tell it that it is done.
    pub fn join(self) -> R {
        self.handle.join().unwrap()
    }
}
