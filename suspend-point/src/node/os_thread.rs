//! What the crate knows of the calling OS thread.
//!
//! None of it has a destructor, so it is there in every other destructor that a thread runs.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::NonNull;

use super::Header;
use crate::sync::const_thread_local;

struct Own {
    /// The handle of the innermost scope, and the one that is current outside every scope.
    entered: Cell<Option<NonNull<Header>>>,
    resident: Cell<Option<NonNull<Header>>>,
    /// How deep it is in each kind of [`Activity`].
    depths: [Cell<usize>; 3],
    has_made_token: Cell<bool>,
}

const_thread_local! {
    static OWN: Own = const {
        Own { entered: Cell::new(None), resident: Cell::new(None), depths: [const { Cell::new(0) }; 3], has_made_token: Cell::new(false) }
    };
}

/// The node of the current handle.
#[inline]
pub(crate) fn current() -> Option<NonNull<Header>> {
    OWN.with(|own| own.entered.get().or_else(|| own.resident.get()))
}

#[inline]
pub(crate) fn replace_entered(node: Option<NonNull<Header>>) -> Option<NonNull<Header>> {
    OWN.with(|own| own.entered.replace(node))
}

pub(crate) fn is_entered() -> bool {
    OWN.with(|own| own.entered.get().is_some())
}

/// The handle must be [forgotten](forget_resident) before it is dropped.
pub(crate) fn set_resident(node: NonNull<Header>) {
    OWN.with(|own| own.resident.set(Some(node)));
}

pub(crate) fn forget_resident(node: NonNull<Header>) {
    OWN.with(|own| own.resident.set(own.resident.get().filter(|resident| *resident != node)));
}

/// Code that runs while other threads are kept waiting, in some world.
#[derive(Clone, Copy)]
pub(crate) enum Activity {
    Stop,
    Handshake,
    Call,
}

impl Activity {
    #[inline]
    pub(crate) fn begin(self) -> Inside {
        OWN.with(|own| own.depths[self as usize].set(own.depths[self as usize].get() + 1));
        Inside(self, PhantomData)
    }

    #[inline]
    pub(crate) fn is_going_on(self) -> bool {
        OWN.with(|own| own.depths[self as usize].get() > 0)
    }
}

/// Ends an [`Activity`] when dropped.
pub(crate) struct Inside(Activity, PhantomData<*const ()>);

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        OWN.with(|own| own.depths[self.0 as usize].set(own.depths[self.0 as usize].get() - 1));
    }
}

/// Notes that a stop token counts as this OS thread's own. It may end anywhere, so this is for good.
pub(crate) fn note_token() {
    OWN.with(|own| own.has_made_token.set(true));
}

/// False only if the OS thread has no turn in any world, which spares taking a lock to ask.
#[inline]
pub(crate) fn may_have_turn() -> bool {
    Activity::Stop.is_going_on()
        || Activity::Handshake.is_going_on()
        || OWN.with(|own| own.has_made_token.get())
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
