//! What the crate knows of the calling OS thread.
//!
//! None of it has a destructor, so it is there in every other destructor that a thread runs.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::sync::{List, const_thread_local, finally};

struct Own {
    /// The handles that are entered. The last is the current one.
    entered: List,
    /// How deep it is in each kind of [`Activity`].
    depths: [Cell<u32>; 5],
    /// The core of the world in which an activity last began, unless one has ended since.
    world: Cell<Option<NonNull<()>>>,
    has_made_token: Cell<bool>,
    /// Whether one of those was a stop that exempts one of its handles.
    has_owned_stop: Cell<bool>,
    /// The node whose kick hook it is running.
    kicking: Cell<Option<NonNull<()>>>,
}

const_thread_local! {
    static OWN: Own = const {
        Own {
            entered: List::new(),
            depths: [const { Cell::new(0) }; 5],
            world: Cell::new(None),
            has_made_token: Cell::new(false),
            has_owned_stop: Cell::new(false),
            kicking: Cell::new(None),
        }
    };
}

#[inline]
pub(crate) fn with_entered<R>(f: impl FnOnce(&List) -> R) -> R {
    OWN.with(|own| f(&own.entered))
}

/// Code that runs while other threads are kept waiting, in some world.
#[derive(Clone, Copy)]
pub(crate) enum Activity {
    Stop,
    Handshake,
    Call,
    /// Making a state or dropping one, which a stop waits for.
    Settling,
    /// Running deferred closures, which a fork and a shutdown wait for.
    Closures,
}

impl Activity {
    #[inline]
    pub(crate) fn begin<Core>(self, world: &Core) -> Inside<'_> {
        OWN.with(|own| {
            own.depths[self as usize].set(own.depths[self as usize].get() + 1);
            own.world.set(Some(NonNull::from(world).cast()));
        });
        Inside(self, PhantomData)
    }

    #[inline]
    pub(crate) fn is_going_on(self) -> bool {
        OWN.with(|own| own.depths[self as usize].get() > 0)
    }

    /// The core that was given to an activity which is still going on.
    pub(crate) fn world() -> Option<NonNull<()>> {
        OWN.with(|own| own.world.get())
    }
}

/// Ends an [`Activity`] when dropped. Fibers drop them in any order.
pub(crate) struct Inside<'a>(Activity, PhantomData<&'a *const ()>);

impl Drop for Inside<'_> {
    #[inline]
    fn drop(&mut self) {
        OWN.with(|own| {
            own.depths[self.0 as usize].set(own.depths[self.0 as usize].get() - 1);
            own.world.set(None);
        });
    }
}

/// Notes that this OS thread has taken a stop, hold or suspension that outlasts the call. It may end
/// anywhere, so this is for good.
pub(crate) fn note_token() {
    OWN.with(|own| own.has_made_token.set(true));
}

/// The same, for a stop that counts as this OS thread's own.
pub(crate) fn note_own_stop() {
    OWN.with(|own| own.has_owned_stop.set(true));
}

/// False only if the OS thread has no turn in any world, which spares taking a lock to ask.
#[inline]
pub(crate) fn may_have_turn() -> bool {
    Activity::Stop.is_going_on()
        | Activity::Handshake.is_going_on()
        | OWN.with(|own| own.has_owned_stop.get())
}

/// False only if no request of this OS thread's is in force.
pub(crate) fn may_have_request() -> bool {
    may_have_turn() || OWN.with(|own| own.has_made_token.get())
}

/// Runs `f`, unless the caller is inside such an `f` for the same node.
pub(super) fn unless_kicking(node: NonNull<()>, f: impl FnOnce()) {
    let outer = OWN.with(|own| own.kicking.replace(Some(node)));
    let _restore = finally(|| OWN.with(|own| own.kicking.set(outer)));
    if outer != Some(node) {
        f();
    }
}

/// Whether Windows has ended every other thread, and is running this one's destructors in a DLL.
pub(crate) fn is_process_exiting() -> bool {
    #[cfg(windows)]
    {
        #[link(name = "ntdll")]
        unsafe extern "system" {
            safe fn RtlDllShutdownInProgress() -> u8;
        }
        RtlDllShutdownInProgress() != 0
    }
    #[cfg(not(windows))]
    false
}
