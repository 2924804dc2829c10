//! A runtime that forks while its other threads run, and exits while they still do.
//!
//! Each thread's state is a bank of two accounts. It moves money between them and then polls, so a
//! fork inside a stop never catches a transfer half done.

#[cfg(unix)]
fn main() -> Result<(), suspend_point::Error> {
    use std::thread;

    use suspend_point::{Forked, Mutator, World};

    const TOTAL: i64 = 100;

    fn transfer_for_ever(me: &mut Mutator<[i64; 2]>) {
        loop {
            me.state_mut()[0] -= 1;
            thread::yield_now();
            me.state_mut()[1] += 1;
            me.poll();
        }
    }

    let world = World::new();
    for _ in 0..3 {
        let daemon = world.attach("daemon", [TOTAL, 0]);
        thread::spawn(move || daemon.run(transfer_for_ever));
    }
    world.run("main", [TOTAL, 0], |me| {
        for _ in 0..20 {
            // SAFETY: the closure does not use the world, and the daemons hold no lock.
            match unsafe { me.request().fork(|| libc::fork()) }? {
                Forked::Child(_, lost) => {
                    // The child has one thread. The others' states are its own, to drop or to leak.
                    let is_whole = lost.iter().all(|(_, [from, to])| from + to == TOTAL);
                    let is_right = is_whole && lost.len() == 3 && me.stop(|all| all.len()) == 1;
                    // SAFETY: it only ends the process.
                    unsafe { libc::_exit(i32::from(!is_right)) }
                }
                Forked::Parent(child) => {
                    assert!(child > 0, "the fork failed");
                    let mut status = -1;
                    // SAFETY: the call writes only to `status`.
                    me.blocking(|| unsafe { libc::waitpid(child, &mut status, 0) });
                    assert_eq!(status, 0);
                }
            }
        }
        println!("20 children each found three whole states and a working world");
        // The daemons never run again, so whatever they use can be torn down.
        me.request().shut_down()
    })
}

#[cfg(not(unix))]
fn main() {
    println!("only Unix can fork");
}

#[cfg(unix)]
#[test]
fn every_child_finds_whole_states() {
    main().unwrap();
}
