//! Every request against every other operation, itself included.

use std::sync::Arc;

use suspend_point::Mode;

use crate::operations::*;
use crate::{Runtime, model};

/// Races two operations, beside `bystanders` handles that do nothing meanwhile.
fn race(first: Racer, second: Racer, bystanders: usize) {
    println!("{} against {}", first.0, second.0);
    // The plainest operations get a third preemption, which costs ten times as much.
    // These two are three requests in a row, and too long for that.
    let is_long = [EVALUATE.0, RELEASE_AND_HOLD.0].contains(&first.0);
    let is_plain = ALL[..3].iter().any(|plain| plain.0 == second.0) && !is_long;
    model(if is_plain && bystanders == 0 { 3 } else { 2 }, move || {
        let rt = Runtime::new();
        let (a, b) = (rt.attach(), rt.attach());
        let bystanders = Vec::from_iter((0..bystanders).map(|_| rt.attach()));
        let (a_id, b_id) = (a.id(), b.id());
        a.set_mode(first.1);
        b.set_mode(second.1);
        let run = |rt: &Arc<Runtime>, operation: Operation, thread, other| {
            let mut slot = Some(thread);
            operation(rt, &mut slot, other);
            slot.inspect(|thread| _ = thread.set_mode(Mode::Preemptive))
        };
        let shared = rt.clone();
        let spawned = loom::thread::spawn(move || run(&shared, second.2, b, a_id));
        let a = run(&rt, first.2, a, b_id);
        // No request may be left behind: either thread would park on it for ever.
        for thread in [a, spawned.join().unwrap()].iter().flatten().chain(&bystanders) {
            rt.mutate(&thread.cooperative());
        }
    });
}

fn race_with_all_before(request: Racer) {
    let end = ALL.iter().position(|racer| racer.0 == request.0).unwrap();
    ALL[..=end].iter().for_each(|&other| race(request, other, 0));
}

#[test]
fn an_outsiders_stop_excludes_every_operation() {
    race_with_all_before(OUTSIDE_STOP);
}

#[test]
fn an_outsiders_handshake_excludes_its_target() {
    race_with_all_before(OUTSIDE_HANDSHAKE);
}

#[test]
fn a_stop_with_a_deadline_is_exclusive_or_rolls_back() {
    race_with_all_before(LATE_STOP);
}

#[test]
fn an_attached_threads_stop_excludes_every_operation() {
    race_with_all_before(STOP);
}

#[test]
fn an_attached_threads_handshake_excludes_its_target() {
    race_with_all_before(HANDSHAKE);
}

#[test]
fn a_suspension_excludes_cooperative_threads_and_regions() {
    race_with_all_before(SUSPEND);
}

#[test]
fn a_suspension_with_a_deadline_is_complete_or_rolls_back() {
    race_with_all_before(LATE_SUSPEND);
}

#[test]
fn a_released_thread_can_be_held_again_whatever_it_does() {
    race_with_all_before(RELEASE_AND_HOLD);
}

#[test]
fn a_needless_stop_disturbs_nobody() {
    race_with_all_before(NEEDLESS_STOP);
}

#[test]
fn an_owned_stop_exempts_only_its_caller() {
    race_with_all_before(OWNED_STOP);
}

#[test]
fn a_handshake_with_a_deadline_is_exclusive_or_rolls_back() {
    race_with_all_before(LATE_HANDSHAKE);
}

#[test]
fn a_handshake_with_each_thread_excludes_each() {
    race_with_all_before(SWEEP);
}

#[test]
fn a_handshake_with_each_thread_leaves_the_late_alone() {
    race_with_all_before(LATE_SWEEP);
}

#[test]
fn a_hold_excludes_its_target() {
    race_with_all_before(HOLD);
}

#[test]
fn a_hold_with_a_deadline_leaves_nothing_behind() {
    race_with_all_before(LATE_HOLD);
}

#[test]
fn a_held_thread_runs_a_call_and_nothing_else() {
    race_with_all_before(EVALUATE);
}

#[test]
fn a_call_with_a_deadline_runs_whole_or_is_withdrawn() {
    race_with_all_before(LATE_CALL);
}

/// With a third handle, a stop lets go of the lock while it waits, and may leave its request posted
/// for the next.
#[test]
fn a_stop_of_many_threads_excludes_every_operation() {
    ALL.iter().for_each(|&other| race(STOP, other, 1));
}
