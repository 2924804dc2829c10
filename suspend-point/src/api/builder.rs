//! Choosing a world's settings.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::World;
use crate::engine::{Settings, StateHook};
use crate::node::{Remote, stack};
use crate::report::Late;

/// Settings for a new [`World`], from [`World::builder`]. One that is not chosen costs nothing.
#[must_use]
pub struct Builder<T> {
    settings: Settings,
    world: PhantomData<fn() -> World<T>>,
}

impl<T> Builder<T> {
    pub(crate) fn new() -> Self {
        Self { settings: Settings::new(), world: PhantomData }
    }

    /// Sets how many times a thread becomes cooperative before it stops fencing its changes of mode, or
    /// with `None` has every thread always fence. The default is 16,384.
    ///
    /// The next request that has to wait for such a thread makes one `membarrier` system call, and the
    /// count starts again. Where that call is missing or refused, threads just go on fencing. But some
    /// sandboxes kill a process that tries it: with `None` it is never tried.
    pub fn fenceless_after(mut self, changes: Option<u32>) -> Self {
        self.settings.probation = changes.map_or(0, |changes| changes.saturating_add(1));
        self
    }

    /// Sets a hook that hurries a thread to its next safepoint, by a signal, say.
    ///
    /// A requester calls it once for each thread that it is about to wait for, after arming that
    /// thread's poll word, and so does whoever [interrupts](Remote::interrupt) a thread. It must not block
    /// or make a request, and if a signal handler sends interrupts, it must be safe there.
    ///
    /// It finds its target through [`Remote::shared`]. A detach waits for the hook, which is not called for
    /// that thread again, so an OS thread that detaches before it exits is always there to be signalled.
    pub fn kick(mut self, hook: impl Fn(&Remote) + Send + Sync + 'static) -> Self {
        self.settings.kick = Some(Arc::new(Box::new(hook)));
        self
    }

    /// Repeats the [kick](Self::kick) at this period, for as long as a request waits for a thread. A wait
    /// for threads to end repeats it for those that have interrupts to take.
    ///
    /// A single signal is lost if it lands between a thread's poll and its system call.
    pub fn kick_every(mut self, period: Duration) -> Self {
        self.settings.kick_period = period;
        self
    }

    /// Sets a hook in place of the report that a stuck wait prints after five seconds. The waiter calls
    /// it once, when it has waited `threshold`, and then goes on waiting. It also hears of requests
    /// that have a timeout, and can print the [`Late`] itself.
    ///
    /// The hook is given the threads that are still awaited. They are running, so it can
    /// freeze one to see where. It must not make a request. A waiter that is parked
    /// calls it too, so if it panics or uses the current handle, the process may abort. Time spent queueing behind another
    /// request does not count, since that one reports its own late threads.
    pub fn on_late(
        mut self,
        threshold: Duration,
        hook: impl Fn(Late<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.settings.on_late = Some((threshold, Box::new(hook)));
        self
    }

    /// Times every stop, for [`World::pause_totals`] and [`Stopped::arrival`].
    ///
    /// A stop then reads the clock twice more, and each running thread once as it stops. On
    /// `wasm32-unknown-unknown`, which has no clock, the totals stay zero.
    ///
    /// [`Stopped::arrival`]: crate::Stopped::arrival
    pub fn time_pauses(mut self) -> Self {
        self.settings.times_pauses = !cfg!(all(target_family = "wasm", target_os = "unknown"));
        self
    }

    /// Sets a hook that runs on a cooperative thread just before it parks, blocks, or stops the
    /// world itself. It can publish in the state whatever roots the thread keeps elsewhere.
    ///
    /// The hook must not pass a safepoint. If it panics in the slow path that compiled code calls,
    /// the process aborts.
    pub fn before_yield(mut self, hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self
    where
        T: 'static,
    {
        self.settings.before_yield = Some(StateHook::new(hook));
        self
    }

    /// Has each thread save its registers and the extent of its stack as it yields, for a
    /// conservative collector. See [`NativeStack`](crate::NativeStack).
    ///
    /// # Errors
    ///
    /// On anything but Linux, macOS and Windows, on x86-64 and AArch64.
    pub fn save_stacks(mut self) -> io::Result<Self> {
        stack::check_support()?;
        self.settings.saves_stacks = true;
        Ok(self)
    }

    /// Makes the world.
    pub fn build(self) -> World<T> {
        World::with_settings(self.settings)
    }
}

impl<T> fmt::Debug for Builder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("kick", &self.settings.kick.is_some())
            .finish_non_exhaustive()
    }
}
