//! Each panic for a mistake gives the caller's line, and a remedy.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;

use suspend_point::{Mode, Thread, World, current};

use crate::alone;
use crate::support::*;

#[test]
fn a_panic_for_a_mistake_gives_the_callers_line_and_a_remedy() {
    static SEEN: Mutex<Option<(String, String)>> = Mutex::new(None);
    type Mistake = fn(&World<u64>, &Thread<u64>);
    let mistakes: &[Mistake] = &[
        |world, me| me.run(|_| world.stop(|_| {})),
        |world, me| me.run(|_| drop(world.stop_owned())),
        |world, me| me.run(|_| _ = world.suspend_for_debugger(LONG)),
        |world, me| me.run(|_| _ = world.request().hold(me.id())),
        |world, me| me.run(|_| _ = world.request().shut_down()),
        |world, me| me.run(|_| _ = world.request().wait_for_collection(world.ticket())),
        |world, me| me.run(|_| world.run("nested", 0, |_| {})),
        |world, me| me.run(|_| world.with_mutator(|_| {})),
        |world, me| me.run(|_| world.with_current_or_attach("", |_| 0, |_| {})),
        |world, _| world.with_mutator(|_| {}),
        |_, me| me.run(|_| _ = current::poll()),
        |_, me| me.run(|_| current::blocking(|| {})),
        |_, me| me.run(|_| me.run(|_| {})),
        |_, me| me.run(|_| _ = me.try_run(|_| {})),
        |_, me| me.run(|_| _ = me.set_mode(Mode::Preemptive)),
        |_, me| me.run(|_| _ = me.request().stop(|_| {})),
        |_, me| me.run(|it| it.enter(|me| _ = me.request().stop_owned())),
        |world, me| me.run(|it| it.stop(|_| world.stop(|_| {}))),
        |world, me| me.run(|it| it.stop(|_| _ = world.request().handshake(me.id(), |_| {}))),
        |world, me| me.run(|it| it.stop(|_| _ = world.request().handshake_each(|_, _| {}))),
        |world, me| me.run(|it| it.stop(|_| _ = world.request().run_on(me.id(), |_| {}))),
        |world, me| me.run(|it| it.stop(|_| _ = me.request().wait_for_collection(world.ticket()))),
        |world, me| me.blocking(|| world.stop(|_| world.run("inside", 0, |_| {}))),
        |_, me| _ = me.request().handshake(me.id(), |_| me.pulse()),
        |_, me| me.blocking(|| me.with_state(|_| {})),
        |_, me| me.leave_no_suspend(),
        |_, me| me.remote().interrupt(u32::MAX),
        |_, me| _ = me.request().interrupt_on_timeout(u32::MAX),
        |_, me| _ = me.request().wait_for_collection(World::<u64>::new().ticket()),
    ];
    alone(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(|panic| {
            let file = panic.location().unwrap().file().to_owned();
            SEEN.lock().unwrap().get_or_insert((file, panic.to_string()));
        }));
        let seen = Vec::from_iter(mistakes.iter().map(|mistake| {
            let world = World::new();
            let me = running(&world, "me");
            _ = panic::catch_unwind(AssertUnwindSafe(|| mistake(&world, &me)));
            SEEN.lock().unwrap().take()
        }));
        panic::set_hook(usual);
        for (index, seen) in seen.into_iter().enumerate() {
            let (file, text) = seen.unwrap_or_else(|| panic!("mistake {index} did not panic"));
            assert_eq!(file, file!(), "mistake {index}: {text}");
            let message = text.lines().last().unwrap();
            assert!(message.contains(": "), "no remedy: {message}");
            assert!(
                !["lent", "turn ", "exempt"].iter().any(|it| message.contains(it)),
                "{message}"
            );
        }
    });
}
