//! What a runtime with one thread does. Nothing here has to wait, so nothing may read the clock,
//! which panics on this target.

use std::time::Duration;

use backpatch_lock::{BackpatchLock, MutatorExt, Mutex, OnceLock, RwLock, Unattached};
use suspend_point::World;

const TIMEOUT: Duration = Duration::from_secs(5);

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    fn print(start: *const u8, length: usize);
}

/// Exports each function for `wasm.js`, which prints its panic.
macro_rules! cases {
    ($(fn $name:ident() $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            std::panic::set_hook(Box::new(|panic| {
                let message = panic.to_string();
                // SAFETY: the host only reads those bytes.
                unsafe { print(message.as_ptr(), message.len()) }
            }));
            $body
        }
    )*};
}

cases! {
    fn a_thread_polls_blocks_and_stops_the_world() {
        World::new().run("main", 1, |me| {
            me.poll();
            assert_eq!(me.blocking(|| 2), 2);
            assert_eq!(me.stop(|stopped| stopped.len()), 1);
        });
    }

    fn requests_reach_an_idle_thread_with_or_without_a_timeout() {
        let world = World::new();
        let idle = world.attach("idle", 7);
        for timeout in [None, Some(Duration::ZERO), Some(TIMEOUT)] {
            let request = || timeout.map_or(world.request(), |it| world.request().timeout(it));
            assert_eq!(request().stop(|stopped| stopped.len()).unwrap(), 1);
            assert_eq!(request().stop_owned().unwrap().stopped().len(), 1);
            assert_eq!(request().handshake(idle.id(), |state| *state).unwrap(), 7);
            let mut seen = Vec::new();
            request().handshake_each(|_, state| seen.push(*state)).unwrap();
            assert_eq!(seen, [7]);
            drop(request().hold(idle.id()).unwrap());
        }
    }

    fn an_attached_thread_makes_a_timed_stop_and_shuts_down() {
        let world = World::new();
        let _idle = world.attach("idle", ());
        world.run("main", (), |me| {
            assert_eq!(me.request().timeout(TIMEOUT).stop(|stopped| stopped.len()).unwrap(), 2);
            me.request().timeout(TIMEOUT).shut_down().unwrap();
        });
    }

    fn a_debugger_suspends_an_idle_thread() {
        let world = World::new();
        let _idle = world.attach("idle", ());
        drop(world.suspend_for_debugger(TIMEOUT).unwrap());
    }

    fn a_world_that_times_its_pauses_stops() {
        let world = World::builder().time_pauses().build();
        world.run("main", (), |me| assert_eq!(me.stop(|stopped| stopped.len()), 1));
    }

    fn free_locks_are_taken() {
        let (mutex, rwlock, cell) = (Mutex::new(1), RwLock::new(2), OnceLock::new());
        World::new().run("main", (), |me| {
            assert_eq!(*me.lock(&mutex), 1);
            assert_eq!(*me.write(&rwlock), 2);
            assert_eq!(*me.get_or_init(&cell, |_| 3), 3);
        });
        assert_eq!(*BackpatchLock::new(4).lock(&Unattached), 4);
    }

    fn free_locks_are_taken_with_a_timeout() {
        let (mutex, rwlock, slots) = (Mutex::new(1), RwLock::new(2), BackpatchLock::new(3));
        assert_eq!(*mutex.try_lock_for(TIMEOUT).unwrap(), 1);
        assert_eq!(*rwlock.try_read_for(TIMEOUT).unwrap(), 2);
        assert_eq!(*rwlock.try_write_for(TIMEOUT).unwrap(), 2);
        assert_eq!(*slots.try_lock_for(&Unattached, TIMEOUT).unwrap(), 3);
        assert_eq!(*slots.lock_unless_holder_suspended_for(&Unattached, TIMEOUT).unwrap(), 3);
    }

    fn a_queue_delivers_what_was_pushed() {
        let (queue, mut records) = (epoch_queue::Queue::<u32>::new(64), Vec::new());
        queue.push(&[1, 2]).unwrap();
        queue.consumer().unwrap().flip().for_each(|record| records.push(record.to_vec()));
        assert_eq!(records, [[1, 2]]);
    }
}
