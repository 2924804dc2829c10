//! A debugger pauses a program, reads its threads, has one of them evaluate an expression while the
//! other stays held, and lets them go on.

use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use suspend_point::{Error, Mode, Thread, World};

// The runtime gives its interrupt bits their meaning.
const EVALUATE: u32 = 1;
const QUIT: u32 = 2;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Frame {
    counter: u64,
}

fn interpret(me: Thread<Frame>, results: Sender<u64>) {
    loop {
        // A held thread waits inside this poll, which returns the bits that were set meanwhile.
        let interrupts = me.poll();
        if interrupts & QUIT != 0 {
            return;
        }
        if interrupts & EVALUATE != 0 {
            me.take_interrupts(EVALUATE);
            // An evaluation may do anything, even stop the world to collect garbage.
            let stopped = me.request().stop(|all| all.len()).unwrap();
            println!("the evaluation collected with {stopped} threads stopped");
            results.send(me.with_state(|frame| frame.counter * 2)).unwrap();
        }
        me.with_state(|frame| frame.counter += 1);
    }
}

fn main() -> Result<(), Error> {
    let world = World::new();
    let (result, results) = mpsc::channel();
    let [(chosen, first), (other, second)] = ["main", "worker"].map(|name| {
        let (me, result) = (world.attach(name, Frame::default()), result.clone());
        me.set_mode(Mode::Cooperative);
        (me.remote().clone(), thread::spawn(move || interpret(me, result)))
    });

    // The debugger's own thread is not attached.
    let paused = world.suspend_for_debugger(PATIENCE)?;
    // A suspension only holds threads. A handshake gives access to one's state.
    let counter = |id| world.request().handshake(id, |frame| frame.counter);
    let before = (counter(chosen.id())?, counter(other.id())?);
    println!("paused: {} at {}, {} at {}", chosen.name(), before.0, other.name(), before.1);

    chosen.interrupt(EVALUATE);
    paused.release(chosen.id())?;
    let value = results.recv().unwrap();
    paused.hold(chosen.id(), PATIENCE)?;
    println!("counter * 2 = {value}");
    assert_eq!((value, counter(other.id())?), (before.0 * 2, before.1));

    world.threads().iter().for_each(|thread| thread.interrupt(QUIT));
    drop(paused);
    first.join().unwrap();
    second.join().unwrap();
    Ok(())
}

#[test]
fn one_thread_evaluates_while_the_other_stays_held() -> Result<(), Error> {
    main()
}
