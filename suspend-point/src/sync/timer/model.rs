//! Loom's stand-in for the timer. Two events are often, and it ticks once.

pub(crate) const QUIET_EVENTS: usize = usize::MAX;
pub(crate) const QUIET_TICKS: u32 = 1;

#[derive(Default)]
pub(crate) struct Pace(u32);

impl Pace {
    pub(crate) fn note(&mut self) -> bool {
        self.0 += 1;
        self.0 == 2
    }
}

pub(crate) fn nap() {}

pub(crate) fn start(mut tick: impl FnMut() -> bool + Send + 'static) -> bool {
    loom::thread::spawn(move || while tick() {});
    true
}
