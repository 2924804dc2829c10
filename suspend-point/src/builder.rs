//! A world's settings.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::time::Duration;
use std::{fmt, io};

use crate::barrier::Barrier;
use crate::node::Header;
use crate::pauses::Late;
use crate::remote::Remote;
use crate::stack;
use crate::world::World;

type Kick = Box<dyn Fn(&Remote) + Send + Sync>;
type Complaint = Box<dyn Fn(Late<'_>) + Send + Sync>;

/// A hook that takes a thread's state, with the state's type erased.
pub(crate) struct StateHook(Box<dyn Fn(NonNull<Header>) + Send + Sync>);

impl StateHook {
    /// # Safety
    ///
    /// The node is of this hook's world, and the caller has its state to itself.
    pub(crate) unsafe fn call(&self, node: NonNull<Header>) {
        (self.0)(node);
    }
}

pub(crate) struct Settings {
    pub(crate) barrier: Barrier,
    pub(crate) kick: Option<Kick>,
    pub(crate) kick_period: Duration,
    pub(crate) on_late: Option<(Duration, Complaint)>,
    pub(crate) before_yield: Option<StateHook>,
    pub(crate) saves_stacks: bool,
    pub(crate) times_pauses: bool,
}

impl Settings {
    /// Whether a request makes no system call and runs none of the embedder's code until it sleeps.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.barrier, Barrier::Portable) && self.kick.is_none() && !self.times_pauses
    }

    /// Whether a thread has anything to do before it yields.
    #[inline]
    pub(crate) fn has_yield_hooks(&self) -> bool {
        self.before_yield.is_some() || self.saves_stacks || self.times_pauses
    }
}

/// Settings for a new [`World`], from [`World::builder`]. One that is not chosen costs nothing.
#[must_use]
pub struct Builder<T> {
    settings: Settings,
    world: PhantomData<fn() -> World<T>>,
}

impl<T> Builder<T> {
    pub(crate) fn new() -> Self {
        let settings = Settings {
            barrier: Barrier::default(),
            kick: None,
            kick_period: Duration::MAX,
            on_late: None,
            before_yield: None,
            saves_stacks: false,
            times_pauses: false,
        };
        Self { settings, world: PhantomData }
    }

    /// Makes a mode change plain stores and loads, at the price of one `membarrier` system call
    /// for each request that has another thread to ask.
    ///
    /// This registers the process with the kernel, which can take milliseconds. Some sandboxes
    /// kill a process that tries, which is why it is not the default.
    ///
    /// # Errors
    ///
    /// On anything but Linux 4.14 or later, or if the kernel refuses.
    pub fn asymmetric_barrier(mut self) -> io::Result<Self> {
        self.settings.barrier = Barrier::asymmetric()?;
        Ok(self)
    }

    /// Sets a hook that hurries a thread to its next safepoint, by a signal, say.
    ///
    /// A requester calls it once for each thread that it is about to wait for, after arming that
    /// thread's poll word. It must not block, or make a request.
    pub fn kick(mut self, hook: impl Fn(&Remote) + Send + Sync + 'static) -> Self {
        self.settings.kick = Some(Box::new(hook));
        self
    }

    /// Repeats the [kick](Self::kick) at this period, for as long as a thread is awaited.
    ///
    /// A single signal is lost if it lands between a thread's poll and its system call.
    pub fn kick_every(mut self, period: Duration) -> Self {
        self.settings.kick_period = period;
        self
    }

    /// Sets a hook that a requester calls, once, when it has waited `threshold` for its threads.
    /// The request then goes on waiting.
    ///
    /// The hook is given the threads that are still awaited. They are running, so it can
    /// freeze one to see where. It must not make a request. Time spent queueing behind another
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
    /// A stop then reads the clock twice more, and each running thread once as it stops.
    ///
    /// [`Stopped::arrival`]: crate::Stopped::arrival
    pub fn time_pauses(mut self) -> Self {
        self.settings.times_pauses = true;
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
        // SAFETY: the promise made to `StateHook::call`.
        let erased = move |node| hook(unsafe { &mut *Header::state::<T>(node) });
        self.settings.before_yield = Some(StateHook(Box::new(erased)));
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
            .field("barrier", &self.settings.barrier)
            .field("kick", &self.settings.kick.is_some())
            .finish_non_exhaustive()
    }
}
