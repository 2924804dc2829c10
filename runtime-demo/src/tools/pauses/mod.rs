//! Explains each pause, and keeps a timeline of every thread.
//!
//! A [`Watcher`] is the runtime's witness. As a stop asks each thread, it starts a `stopwatch` of that
//! thread's processor time. When the stop has waited too long, it takes a `sighting` of each thread that
//! is still awaited. When the stop's work is done, it makes a [`Pause`] of those and of the arrival
//! times. The `timeline` has the pauses and every thread's waits, and ends as a [`Trace`].

mod json;
mod pause;
mod place;
mod sighting;
mod stopwatch;
mod svg;
mod timeline;

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use suspend_point::{Late, Remote};

use self::pause::Evidence;
pub use self::pause::{Lateness, Pause, Time};
use self::sighting::Sighting;
use self::stopwatch::Stopwatches;
use self::timeline::Timeline;
pub use self::timeline::{MOST_SPANS, Trace};
use super::destination::Destination;
use crate::runtime::threads::VmThread;
use crate::runtime::{self, Change, FinishedStop, Vm, Witness};

type Listener = Box<dyn Fn(Arc<Pause>) + Send>;

#[derive(Default)]
pub struct Watcher {
    vm: OnceLock<Weak<Vm>>,
    /// Those of the last request that was slow.
    sightings: Mutex<Vec<Sighting>>,
    stopwatches: Mutex<Stopwatches>,
    listener: Mutex<Option<Listener>>,
    timeline: Mutex<Option<Timeline>>,
}

impl Watcher {
    /// One for a runtime that is about to be made with `options`, and then given to [`Self::watch`].
    ///
    /// # Errors
    ///
    /// If threads cannot be frozen.
    pub fn new(options: &mut runtime::Options) -> io::Result<Arc<Self>> {
        // The runtime's threads would carry on without a registration, and never be frozen.
        drop(suspend_point::freeze::register_thread()?);
        let watcher = Arc::<Self>::default();
        options.freezable = true;
        options.witness = Some(watcher.clone());
        Ok(watcher)
    }

    pub fn watch(&self, vm: &Arc<Vm>) {
        self.vm.get_or_init(|| Arc::downgrade(vm));
    }

    /// Shows `listener` every pause from now until [`Self::finish`]. It is called while the threads
    /// are stopped, so it must not wait.
    pub fn on_pause(&self, listener: impl Fn(Arc<Pause>) + Send + 'static) {
        *self.listener.lock() = Some(Box::new(listener));
    }

    /// Keeps a timeline of the latest `most` spans. The program has yet to start.
    pub fn keep_timeline(&self, vm: &Vm, most: usize) {
        *self.timeline.lock() = Some(Timeline::new(vm.started, most));
    }

    /// Stops watching. If there is a timeline, one more stop reads the threads' names for it.
    pub fn finish(&self, vm: &Arc<Vm>) -> Option<Trace> {
        self.listener.lock().take();
        self.timeline.lock().as_ref()?;
        // Inside the stop, or a thread could end unheard before its name was read.
        vm.inspect("trace", |view, _| Some(self.timeline.lock().take()?.finish(vm, view)))
    }
}

impl Witness for Watcher {
    fn changed(&self, me: &VmThread, change: Change) {
        if let Some(timeline) = &mut *self.timeline.lock() {
            timeline.change(me, change);
        }
    }

    fn asked(&self, thread: &Remote) {
        self.stopwatches.lock().start(thread);
    }

    fn worked(&self, me: &VmThread) {
        self.stopwatches.lock().lap(me);
    }

    fn late(&self, threads: Late) {
        if let Some(vm) = self.vm.get().and_then(Weak::upgrade) {
            let sightings = sighting::take(&vm, threads);
            *self.sightings.lock() = sightings;
        }
    }

    fn stopped(&self, stop: FinishedStop) {
        let sightings = std::mem::take(&mut *self.sightings.lock());
        let evidence =
            Evidence { sightings, clocks: std::mem::take(&mut *self.stopwatches.lock()) };
        let pause = Arc::new(Pause::new(&stop, &evidence));
        if let Some(timeline) = &mut *self.timeline.lock() {
            timeline.add_pause(&stop, &pause, &evidence);
        }
        if let Some(listener) = &*self.listener.lock() {
            listener(pause);
        }
    }
}

type Format = fn(&Trace, &mut dyn Write) -> io::Result<()>;

/// A path that has a known extension, and could be written when it was checked.
pub struct TraceFile {
    destination: Destination,
    format: Format,
}

impl TraceFile {
    /// Checks `path`, and leaves what is there as it is.
    pub fn new(path: &Path) -> io::Result<Self> {
        let format = match path.extension().map(|it| it.to_ascii_lowercase()) {
            Some(extension) if extension == "json" => json::write,
            Some(extension) if extension == "svg" => svg::write,
            _ => return Err(io::Error::other("the name must end in .json or .svg")),
        };
        Ok(Self { destination: Destination::new(path)?, format })
    }

    pub fn save(&self, trace: &Trace) -> io::Result<()> {
        self.destination.replace(|out| (self.format)(trace, out))
    }
}
