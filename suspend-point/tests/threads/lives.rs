//! A thread's first and last moments.

use std::cell::RefCell;
use std::sync::mpsc;
use std::thread;

use suspend_point::{Mode, Remote, Thread, World, current};

use crate::support::*;

/// Reports its thread's mode as it is dropped.
struct Witness(World<Option<Witness>>, mpsc::Sender<Option<Mode>>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.1.send(self.0.with_current(Thread::mode)).unwrap();
    }
}

#[test]
fn a_state_is_torn_down_while_its_thread_is_cooperative() {
    watched(|| {
        let (world, (report, modes)) = (World::new(), mpsc::channel());
        let witness = || Some(Witness(world.clone(), report.clone()));
        world.attach("by hand", witness()).detach_with(drop);
        world.run("front door", witness(), |_| {});
        panics_with("guest", || world.run("panicking", witness(), |_| panic!("guest")));
        let foreign = || world.with_current_or_attach("foreign", |_| witness(), |_| {});
        thread::scope(|scope| scope.spawn(foreign).join().unwrap());
        assert_eq!(Vec::from_iter(modes.try_iter()), [Some(Mode::Cooperative); 4]);
        assert!(world.threads().is_empty());
    });
}

#[test]
fn a_foreign_thread_attaches_once_and_detaches_by_itself() {
    watched(|| {
        let world = World::new();
        let callback = || {
            let count = |me: &Thread<u64>| me.run(|me| *me.state_mut() += 1);
            world.with_current_or_attach("foreign", |id| 100 * id.get().get(), count);
        };
        let foreign = || {
            callback();
            callback();
            world.stop(|all| Vec::from_iter(all.iter().map(|(_, count)| *count)))
        };
        assert_eq!(thread::scope(|scope| scope.spawn(foreign).join().unwrap()), [102]);
        assert!(world.threads().is_empty());
    });
}

#[test]
fn a_foreign_thread_that_is_left_cooperative_stays_current() {
    watched(|| {
        let (first, second) = (World::new(), World::new());
        let set_mode = |world: &World<u64>, mode| {
            world.with_current_or_attach("foreign", |_| 0, |me| me.set_mode(mode))
        };
        let foreign = || {
            set_mode(&first, Mode::Cooperative);
            assert_eq!(current::blocking(|| first.stop(|all| all.len())), 1);
            panics_with("already cooperative", || set_mode(&second, Mode::Cooperative));
            set_mode(&first, Mode::Preemptive);
            set_mode(&second, Mode::Cooperative);
            assert_eq!(first.with_current(Thread::mode), None);
            assert_eq!(second.with_current(Thread::mode), Some(Mode::Cooperative));
        };
        thread::scope(|scope| scope.spawn(foreign).join().unwrap());
        assert!(first.threads().is_empty() && second.threads().is_empty());
    });
}

#[test]
fn a_state_made_from_its_id_overlaps_no_stop() {
    watched(|| {
        let world = &World::new();
        let make = |id: suspend_point::ThreadId| {
            let outsider = || stragglers(world.request().timeout(SHORT).stop(|_| {}));
            assert_eq!(thread::scope(|scope| scope.spawn(outsider).join().unwrap()), ["new"]);
            id.get().get()
        };
        assert_eq!(world.attach_with("new", make).detach(), 1);

        let token = world.stop_owned();
        thread::scope(|scope| {
            let make = |_| u64::from(world.stop_in_force().is_some());
            let newcomer = scope.spawn(move || world.attach_with("waits", make).detach());
            // Each attach takes an id, so a gap in ours shows that the newcomer has begun.
            let probe = || world.attach("probe", 0).id().get().get();
            let probes = std::cell::Cell::new(1);
            until(|| probe() > probes.replace(probes.get() + 1) + 1);
            drop(token);
            assert_eq!(newcomer.join().unwrap(), 0);
        });

        panics_with("no state", || world.attach_with("", |_| panic!("no state")));
        assert!(world.stop(|all| all.is_empty()));
    });
}

/// Has a thread exit during a stop, with its handle left to what `leave_handle` sets up.
fn exit_during_a_stop(leave_handle: impl FnOnce(Thread<u64>) + Send + 'static) {
    watched(|| {
        let world = World::new();
        let handle = world.attach("foreign", 0);
        let remote: Remote = handle.remote().clone();
        let exiting = world.stop(|_| {
            let exiting = thread::spawn(move || leave_handle(handle));
            until(|| world.is_stalled(remote.id()));
            exiting
        });
        exiting.join().unwrap();
        assert!(world.threads().is_empty() && remote.mode() == Mode::Preemptive);
    });
}

#[test]
fn a_handle_can_be_dropped_in_a_thread_local_destructor_during_a_stop() {
    thread_local!(static HANDLE: RefCell<Option<Thread<u64>>> = const { RefCell::new(None) });
    exit_during_a_stop(|handle| HANDLE.set(Some(handle)));
}

#[cfg(unix)]
#[test]
fn a_handle_can_be_dropped_in_a_key_destructor_during_a_stop() {
    unsafe extern "C" fn detach(handle: *mut libc::c_void) {
        // SAFETY: the key's only value is such a box.
        drop(unsafe { Box::from_raw(handle.cast::<Thread<u64>>()) });
    }
    exit_during_a_stop(|handle| {
        // The highest key's destructor runs last, after the standard library's. That leaves key 0
        // free, so a spare key takes it first.
        drop(thread::current());
        let mut key = 0;
        // SAFETY: the destructor takes the box.
        unsafe {
            assert_eq!(libc::pthread_key_create(&mut key, None), 0);
            assert_eq!(libc::pthread_key_create(&mut key, Some(detach)), 0);
            libc::pthread_setspecific(key, Box::into_raw(Box::new(handle)).cast());
        }
    });
}
