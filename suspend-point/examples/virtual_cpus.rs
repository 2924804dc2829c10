//! Pausing, saving and powering off virtual CPUs, which sit in a long system call until a signal kicks them.

#[cfg(unix)]
mod machine {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    use std::time::Duration;

    use suspend_point::{Mutator, Remote, World};

    const POWER_OFF: u32 = 1;

    static GUEST_MEMORY: AtomicU64 = AtomicU64::new(0);

    #[derive(Clone, Debug, Default)]
    struct Registers {
        exits: u64,
    }

    /// What the kick needs, at any time. It is a `pthread_t`, which is a pointer on some systems.
    struct OsThread(usize);

    fn kick(cpu: &Remote) {
        // One that has not shared this yet has not entered the guest, and will be kicked again.
        if let Some(&OsThread(thread)) = cpu.shared() {
            // SAFETY: a thread is not kicked once it has detached, so it is still there.
            unsafe { libc::pthread_kill(thread as libc::pthread_t, libc::SIGUSR1) };
        }
    }

    fn run_cpu(me: &mut Mutator<Registers>) {
        // SAFETY: it has no conditions.
        me.remote().share(OsThread(unsafe { libc::pthread_self() } as usize));
        while me.poll() & POWER_OFF == 0 {
            // This stands for `KVM_RUN`. It is not `blocking`, since the guest writes its memory meanwhile.
            // SAFETY: it has no conditions.
            unsafe { libc::pause() };
            GUEST_MEMORY.fetch_add(1, Relaxed);
            me.state_mut().exits += 1;
        }
    }

    pub fn run() {
        extern "C" fn end_the_system_call(_: libc::c_int) {}
        // SAFETY: the handler does nothing.
        unsafe {
            libc::signal(libc::SIGUSR1, end_the_system_call as *const () as libc::sighandler_t)
        };

        // A signal is lost if it comes just before the system call, so the kick is repeated.
        let world = World::builder().kick(kick).kick_every(Duration::from_millis(1)).build();
        world.run("monitor", Registers::default(), |me| {
            for number in 0..4 {
                me.spawn(format!("cpu {number}"), Registers::default(), run_cpu).unwrap();
            }
            while GUEST_MEMORY.load(Relaxed) < 200 {
                me.stop(|all| {
                    let snapshot = Vec::from_iter(all.iter().map(|(_, it)| it.clone()));
                    let exits: u64 = snapshot.iter().map(|it| it.exits).sum();
                    assert_eq!(exits, GUEST_MEMORY.load(Relaxed), "the snapshot is torn");
                });
            }

            // Some state can be read only on the CPU's own thread.
            let monitor = me.id();
            for cpu in world.threads().iter().filter(|it| it.id() != monitor) {
                let saved = me.request().run_on(cpu.id(), |cpu| cpu.with_state(|it| it.clone()));
                me.blocking(|| println!("{}: {:?}", cpu.name(), saved.unwrap()));
            }

            world.interrupt_all(POWER_OFF);
            me.take_interrupts(POWER_OFF);
            me.request().join_threads(|_| true).unwrap();
        });
    }
}

fn main() {
    #[cfg(unix)]
    machine::run();
}

#[test]
#[cfg_attr(not(unix), ignore = "it kicks with a signal")]
fn every_snapshot_is_whole_and_every_cpu_powers_off() {
    main();
}
