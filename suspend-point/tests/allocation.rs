//! What the crate asks of the allocator.
#![cfg(not(loom))]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::thread;

use suspend_point::{Mode, World};

thread_local! {
    /// This thread's calls to the allocator, and the bytes it has taken less those given back.
    static USE: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: isize) {
    let (calls, held) = USE.get();
    USE.set((calls + 1, held + bytes));
}

// SAFETY: every call goes on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn a_thread_takes_at_most_512_bytes_with_its_handle() {
    // One more than a power of two leaves the world's list at its emptiest.
    const THREADS: isize = 1025;
    let world = World::new();
    let before = USE.get().1;
    let _threads: Vec<_> = (0..THREADS).map(|n| world.attach(format!("worker {n}"), ())).collect();
    let each = (USE.get().1 - before) / THREADS;
    assert!(each <= 512, "{each} bytes a thread");
}

#[test]
fn a_thread_that_nobody_wants_never_allocates() {
    let me = World::new().attach("me", 0);
    let before = USE.get();
    let running = me.cooperative();
    running.remote().interrupt(1);
    running.with_state(|state| *state = running.take_interrupts(running.poll()));
    running.blocking(|| drop(me.no_suspend()));
    let _newer = me.cooperative();
    drop(running);
    assert_eq!(USE.get(), before);
}

#[test]
fn stops_handshakes_resumes_and_the_polls_that_answer_them_never_allocate() {
    const QUIT: u32 = 1;
    for world in [World::new(), World::builder().time_pauses().kick(|_| {}).build()] {
        let _idle = Vec::from_iter((0..100).map(|_| world.attach("idle", 0)));
        let (worker, leaver) = (world.attach("worker", 0), world.attach("leaver", 0));
        let (remote, rival) = (worker.remote().clone(), world.attach("rival", 0));
        worker.set_mode(Mode::Cooperative);
        thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let before = USE.get();
                while worker.poll() & QUIT == 0 {
                    worker.blocking(thread::yield_now);
                    worker.set_mode(Mode::Preemptive);
                    rival.request().stop(|_| {}).unwrap();
                    rival.request().stop_owned().unwrap().stopped().mark_collection();
                    worker.set_mode(Mode::Cooperative);
                }
                USE.get() == before
            });
            // Whoever lets go of a thread last frees it, and that could be the worker's stop.
            let me = world.attach("me", 0);
            let _kept = [me.remote().clone(), leaver.remote().clone()];
            let is_frugal = me.run(|me| {
                let before = USE.get();
                for _ in 0..100 {
                    me.stop(|all| all.iter_mut().for_each(|(_, n)| *n += 1));
                    me.blocking(|| world.stop_owned().mark_collection());
                    me.request().handshake(remote.id(), |n| *n += 1).unwrap();
                    me.request().handshake_each(|_, n| *n += 1).unwrap();
                }
                USE.get() == before
            });
            let before = USE.get();
            drop((me, leaver));
            let is_frugal = is_frugal && USE.get() == before;
            remote.interrupt(QUIT);
            assert_eq!((is_frugal, worker.join().unwrap()), (true, true));
        });
    }
}

#[cfg(all(
    feature = "freeze",
    any(target_os = "linux", target_os = "macos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]
#[test]
fn neither_side_of_a_freeze_allocates() {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::{sync::mpsc, time::Duration};

    let (done, (send, targets)) = (&AtomicBool::new(false), mpsc::channel());
    let ready = &AtomicBool::new(false);
    let (freezes, freezer, frozen) = thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let registration = suspend_point::freeze::register(libc::SIGPROF).unwrap();
            send.send(registration.target()).unwrap();
            let before = USE.get().0;
            ready.store(true, Relaxed);
            while !done.load(Relaxed) {
                thread::yield_now();
            }
            USE.get().0 - before
        });
        let target = targets.recv().unwrap();
        while !ready.load(Relaxed) {
            thread::yield_now();
        }
        let before = USE.get().0;
        // SAFETY: each freeze is thawed at once, and the worker drops its registration.
        let freeze = |_: &u32| unsafe { target.freeze(Duration::from_secs(120)) }.is_ok();
        let freezes = (0..50).take_while(freeze).count();
        let calls = USE.get().0 - before;
        done.store(true, Relaxed);
        (freezes, calls, worker.join().unwrap())
    });
    assert_eq!((freezes, freezer, frozen), (50, 0, 0));
}
