//! Every request against every other operation, itself included.

use std::sync::Arc;

use suspend_point::{Mode, World};

use crate::operations::*;
use crate::{Runtime, model};

/// What has happened to the two threads before they race.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Past {
    Nothing,
    /// The second goes light when it next becomes cooperative, or it is light already.
    AlmostLight,
    Light,
    /// There is a third handle, so a stop lets go of the lock while it waits, and takes a census. The
    /// next one leaves an idle thread dormant, or one has done so already.
    OneCensus,
    Dormant,
    /// Each is open to a direct handshake.
    Open,
}

fn race(first: Racer, second: Racer, past: Past) {
    println!("{} against {}, after {past:?}", first.0, second.0);
    // The plainest operations get a third preemption, which costs ten times as much.
    // These two are three requests in a row, and too long for that.
    let is_long = [EVALUATE.0, RELEASE_AND_HOLD.0].contains(&first.0);
    let is_plain = ALL[..3].iter().any(|plain| plain.0 == second.0) && !is_long;
    model(if is_plain && past == Past::Nothing { 3 } else { 2 }, move || {
        let is_light = matches!(past, Past::AlmostLight | Past::Light);
        let rt = Runtime::with(World::builder().fenceless_after(is_light.then_some(0)).build(), 5);
        let (a, b) = (rt.attach(), rt.attach());
        let has_census = matches!(past, Past::OneCensus | Past::Dormant);
        let bystanders = Vec::from_iter(has_census.then(|| rt.attach()));
        let (a_id, b_id) = (a.id(), b.id());
        match past {
            Past::Nothing | Past::AlmostLight => {}
            Past::Light => drop(b.cooperative()),
            Past::OneCensus => rt.world.stop(|_| {}),
            Past::Dormant => (0..2).for_each(|_| rt.world.stop(|_| {})),
            Past::Open => [a_id, b_id]
                .into_iter()
                .for_each(|id| rt.world.request().handshake(id, |_| {}).unwrap()),
        }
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
    ALL[..=end].iter().for_each(|&other| race(request, other, Past::Nothing));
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

fn race_each(requests: &[Racer], operations: &[Racer], past: Past) {
    requests.iter().for_each(|&request| operations.iter().for_each(|&it| race(request, it, past)));
}

#[test]
fn a_stop_that_leaves_threads_dormant_excludes_every_operation() {
    race_each(&[STOP], ALL, Past::OneCensus);
}

/// One of each way to wait for a thread, and one of each way for it to come and go.
const WAITS: &[Racer] =
    &[OUTSIDE_STOP, LATE_STOP, OUTSIDE_HANDSHAKE, SWEEP, SUSPEND, LATE_HOLD, EVALUATE];
const MOVES: &[Racer] = &[ENTER, BLOCK, PREEMPTIVE_REGION, DETACH, TASK];

#[test]
fn every_request_excludes_a_light_thread() {
    race_each(WAITS, &[ENTER], Past::Light);
    race_each(&[OUTSIDE_STOP, SUSPEND], &MOVES[1..], Past::Light);
}

#[test]
fn every_request_excludes_a_thread_that_is_going_light() {
    race_each(WAITS, &[ENTER, TASK], Past::AlmostLight);
}

#[test]
fn every_request_excludes_a_dormant_thread() {
    race_each(WAITS, &[ENTER, PREEMPTIVE_REGION, TASK, CANCEL], Past::Dormant);
    race_each(&[YOUNG_STOP], &[ENTER, TASK, OUTSIDE_HANDSHAKE], Past::Dormant);
}

#[test]
fn a_direct_handshake_excludes_every_operation() {
    race_each(&[OUTSIDE_HANDSHAKE], ALL, Past::Open);
    race_each(&[LATE_HANDSHAKE], MOVES, Past::Open);
}
