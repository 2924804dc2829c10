//! What the crate asks of the allocator.
#![cfg(not(loom))]

#[allow(dead_code, reason = "these tests use only a part")]
#[path = "threads/support.rs"]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::thread;

use support::{LONG, Worker, until, watched};
use suspend_point::{Mode, Request, ThreadId, World};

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
fn a_thread_takes_at_most_640_bytes_with_its_handle() {
    // One more than a power of two leaves the world's list at its emptiest.
    const THREADS: isize = 1025;
    let world = World::new();
    let before = USE.get().1;
    let _threads: Vec<_> = (0..THREADS).map(|n| world.attach(format!("worker {n}"), ())).collect();
    let each = (USE.get().1 - before) / THREADS;
    assert!(each <= 640, "{each} bytes a thread");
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

/// Makes a request, given a thread to aim at.
type Ask = fn(Request<'_, u64>, ThreadId);

/// The rest allocate by design: `run_on` its job, and `fork` and `shut_down` a list of threads.
const REQUESTS: [(&str, Ask); 5] = [
    ("stop", |request, _| request.stop(|all| all.mark_collection()).unwrap()),
    ("stop_owned", |request, _| drop(request.stop_owned().unwrap())),
    ("handshake", |request, id| request.handshake(id, |n| *n += 1).unwrap()),
    ("handshake_each", |request, _| drop(request.handshake_each(|_, n| *n += 1).unwrap())),
    ("hold", |request, id| drop(request.hold(id).unwrap())),
];

#[track_caller]
fn never_allocates(what: &str, f: impl FnOnce()) {
    let before = USE.get().0;
    f();
    let calls = USE.get().0 - before;
    assert_eq!(calls, 0, "{what} used the allocator");
}

/// Over pthreads, as on macOS, the standard library allocates each lock when it is first used.
#[test]
fn the_first_request_of_an_empty_world_never_allocates() {
    let never_attached = World::new().attach("", ()).id();
    for (name, ask) in REQUESTS.iter().filter(|it| !["handshake", "hold"].contains(&it.0)) {
        let world = World::new();
        never_allocates(name, || ask(world.request(), never_attached));
    }
}

#[test]
fn the_first_request_of_a_world_and_of_its_os_thread_never_allocates() {
    for (name, ask) in REQUESTS {
        for is_outsider in [false, true] {
            watched(move || {
                let world = World::new();
                let (me, worker) = (world.attach("me", 0), Worker::start(&world, "worker"));
                let request = if is_outsider { world.request() } else { me.request() };
                never_allocates(name, || ask(request.timeout(LONG), worker.remote.id()));
                worker.finish();
            });
        }
    }
}

#[test]
fn requests_that_queue_and_the_resume_that_serves_them_never_allocate() {
    watched(|| {
        let (world, mut askers) = (World::new(), Vec::new());
        let target = world.attach("target", 0);
        let handles = Vec::from_iter((0..40).map(|_| world.attach("", 0)));
        let (id, token) = (target.id(), world.stop_owned());
        // A hold does not queue.
        let requests = REQUESTS.into_iter().filter(|it| it.0 != "hold").cycle();
        for (me, (name, ask)) in handles.into_iter().zip(requests) {
            let asker = me.id();
            // The handle comes back, so that no request is left to free it.
            askers
                .push(thread::spawn(move || (never_allocates(name, || ask(me.request(), id)), me)));
            until(|| world.is_stalled(asker));
        }
        never_allocates("the resume", || drop(token));
        let _attached = Vec::from_iter(askers.into_iter().map(|it| it.join().unwrap()));
    });
}

#[test]
fn a_wait_for_a_collection_never_allocates() {
    watched(|| {
        let world = World::new();
        let (me, ticket) = (world.attach("me", 0), world.ticket());
        let id = me.id();
        let wait = move || {
            never_allocates("the wait", || me.request().wait_for_collection(ticket).unwrap());
        };
        let waiter = thread::spawn(wait);
        world.stop(|all| {
            until(|| world.is_stalled(id));
            all.mark_collection();
        });
        waiter.join().unwrap();
    });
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
