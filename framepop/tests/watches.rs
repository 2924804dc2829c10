//! Watches, one behaviour at a time.

use std::fmt::Debug;

use framepop::{Action, Error, Event, Frame, Reason, Stepper, Tool, Want, Watch, Watches};
use static_assertions::assert_impl_all;

assert_impl_all!(Watches: Send, Sync, Clone, Debug, Default);
assert_impl_all!(Stepper<u32>: Send, Sync, Clone, Debug, Default);
assert_impl_all!(Error: std::error::Error, Send, Sync);

const A: Tool = Tool::new(0).unwrap();
const B: Tool = Tool::new(Tool::LIMIT - 1).unwrap();

fn watch(watches: &mut Watches, tool: Tool, depth: usize) -> Watch {
    watches.watch(tool, Frame::interpreted(depth), Want::Exit).unwrap()
}

fn action(watches: &mut Watches, tool: Tool, frame: Frame, want: Want) -> Action {
    watches.watch(tool, frame, want).unwrap().action
}

fn watching(depths: &[usize]) -> Watches {
    let mut watches = Watches::new();
    for &depth in depths {
        let _ = watch(&mut watches, A, depth);
    }
    watches
}

fn summary(events: Vec<Event>) -> Vec<(Tool, usize, Reason)> {
    events.iter().map(|event| (event.tool, event.depth, event.reason)).collect()
}

#[test]
fn a_watch_fires_once_with_the_reason_for_the_exit() {
    use Reason::*;
    for reason in [Returned, Unwound, ForcedReturn, TailCall, FiberDropped] {
        let mut watches = watching(&[4]);
        assert!(watches.is_watched(4) && !watches.is_watched(5));
        assert_eq!(watches.exit(5, reason), []);
        assert_eq!(summary(watches.exit(4, reason)), [(A, 4, reason)]);
        assert_eq!(watches.exit(4, reason), []);
        assert_eq!(watches.watermark(), 0);
    }
}

#[test]
fn a_watch_on_the_exiting_frame_is_refused_and_leaves_nothing_behind() {
    let mut watches = watching(&[4]);
    assert_eq!(watches.begin_exit(4, Reason::Returned).len(), 1);
    for tool in [A, B] {
        assert_eq!(watches.watch(tool, Frame::interpreted(4), Want::Exit), Err(Error::OpaqueFrame));
    }
    watches.end_exit(4);
    assert!(!watches.is_watched(0));
    assert_eq!(watch(&mut watches, A, 4).action, Action::Nothing);
}

#[test]
fn an_exit_callback_can_watch_callers_and_the_code_it_runs() {
    let mut watches = Watches::new();
    assert_eq!(watches.begin_exit(4, Reason::Returned), []);
    let _ = (watch(&mut watches, A, 2), watch(&mut watches, A, 9));
    assert_eq!(summary(watches.begin_exit(9, Reason::Returned)), [(A, 9, Reason::Returned)]);
    assert_eq!(watches.watch(A, Frame::interpreted(4), Want::Exit), Err(Error::OpaqueFrame));
    watches.end_exit(9);
    assert_eq!(watches.watch(A, Frame::interpreted(4), Want::Exit), Err(Error::OpaqueFrame));
    watches.end_exit(4);
    assert_eq!(summary(watches.exit(2, Reason::Returned)), [(A, 2, Reason::Returned)]);
}

#[test]
fn an_exception_out_of_an_exit_callback_ends_the_exit() {
    let mut watches = Watches::new();
    assert_eq!(watches.begin_exit(4, Reason::Returned), []);
    assert!(watches.is_watched(4));
    assert_eq!(watches.unwind_to(2), []);
    assert_eq!(watch(&mut watches, A, 4).action, Action::Nothing);
}

#[test]
fn a_frame_that_goes_without_its_event_never_fires_for_a_later_frame() {
    let ways: [fn(&mut Watches); 3] = [
        |watches| watches.pop_frame(4),
        |watches| watches.clear(A),
        |watches| {
            watches.set_enabled(A, false);
            assert!(watches.is_watched(4) && !watches.may_osr(4));
            assert_eq!(watches.exit(4, Reason::Returned), []);
            watches.set_enabled(A, true);
        },
    ];
    for go in ways {
        let mut watches = watching(&[4]);
        go(&mut watches);
        assert!(!watches.is_watched(4) && watches.may_osr(4));
        assert_eq!(watches.exit(4, Reason::Returned), []);
    }
}

#[test]
fn clearing_one_tool_keeps_the_watches_and_pending_deoptimizations_of_another() {
    let mut watches = Watches::new();
    watches.unmount();
    for (tool, depth) in [(A, 2), (B, 2), (B, 5), (A, 8)] {
        action(&mut watches, tool, Frame::compiled(depth), Want::Exit);
    }
    watches.clear(A);
    assert_eq!(watches.mount(), [5, 2]);
    assert_eq!(summary(watches.unwind_to(0)), [(B, 5, Reason::Unwound), (B, 2, Reason::Unwound)]);
}

#[test]
fn a_frame_of_an_unmounted_fiber_is_deoptimized_on_any_carrier_and_fires_once() {
    let mut watches = Watches::new();
    watches.unmount();
    let asked = action(&mut watches, A, Frame::compiled(4), Want::Exit);
    assert_eq!(asked, Action::DeoptimizeOnMount(4));
    let carrier = std::thread::spawn(move || {
        assert_eq!(watches.mount(), [4]);
        watches.unmount();
        watches
    });
    let mut watches = carrier.join().unwrap();
    assert_eq!(watches.mount(), []);
    assert_eq!(summary(watches.exit(4, Reason::Returned)), [(A, 4, Reason::Returned)]);
    assert_eq!(watches.exit(4, Reason::Returned), []);
}

#[test]
fn frames_that_go_by_exception_or_forced_pop_leave_no_stale_depth() {
    let mut watches = watching(&[30, 10, 20, 40, 50]);
    watches.pop_frame(40);
    assert_eq!(watches.watermark(), 31);
    let unwound = summary(watches.unwind_to(10));
    assert_eq!(unwound, [(A, 30, Reason::Unwound), (A, 20, Reason::Unwound)]);
    assert_eq!(watches.watermark(), 11);
    assert_eq!(summary(watches.exit(0, Reason::Unwound)), [(A, 10, Reason::Unwound)]);
}

#[test]
fn a_normal_return_is_reported_as_one_while_an_outer_frame_handles_an_exception() {
    let mut watches = watching(&[1, 2]);
    assert_eq!(summary(watches.unwind_to(1)), [(A, 2, Reason::Unwound)]);
    // The `finally` block at depth 1 makes a call, and then throws again.
    let _ = watch(&mut watches, A, 2);
    assert_eq!(summary(watches.exit(2, Reason::Returned)), [(A, 2, Reason::Returned)]);
    // So does the callback for that unwinding.
    assert_eq!(summary(watches.begin_exit(1, Reason::Unwound)), [(A, 1, Reason::Unwound)]);
    let _ = watch(&mut watches, A, 2);
    assert_eq!(summary(watches.exit(2, Reason::Returned)), [(A, 2, Reason::Returned)]);
}

#[test]
fn frames_that_a_jump_skipped_count_as_unwound() {
    let events = summary(watching(&[1, 2]).exit(1, Reason::Returned));
    assert_eq!(events, [(A, 2, Reason::Unwound), (A, 1, Reason::Returned)]);
}

#[test]
fn dropping_a_fiber_fires_every_watch_and_cancels_its_deoptimizations() {
    let mut watches = watching(&[0]);
    watches.unmount();
    action(&mut watches, B, Frame::compiled(7), Want::Exit);
    let events = summary(watches.exit(0, Reason::FiberDropped));
    assert_eq!(events, [(B, 7, Reason::FiberDropped), (A, 0, Reason::FiberDropped)]);
    assert_eq!(watches.mount(), []);
}

#[test]
fn a_pending_deoptimization_lasts_until_the_last_watch_in_its_physical_frame_goes() {
    let mut watches = Watches::new();
    watches.unmount();
    let outer = watches.watch(A, Frame::compiled(4), Want::Exit).unwrap();
    let inner = watches.watch(A, Frame::inlined(6, 4), Want::Exit).unwrap();
    assert_eq!(inner.action, Action::DeoptimizeOnMount(4));
    assert_eq!(watches.clone().mount(), [4]);
    watches.unwatch(outer.token).unwrap();
    assert!(watches.is_deoptimization_pending(4));
    watches.unwatch(inner.token).unwrap();
    assert!(!watches.is_deoptimization_pending(4));
    assert_eq!(watches.mount(), []);
}

#[test]
fn osr_is_refused_for_the_watched_frame_alone() {
    let watches = watching(&[10, 30]);
    let allowed = [5, 10, 20, 30, 40].map(|depth| watches.may_osr(depth));
    assert_eq!(allowed, [true, false, true, false, true]);
    assert!(!watches.is_interpreter_only());
}

#[test]
fn code_that_reports_its_exit_satisfies_a_watch_that_wants_no_more() {
    let mut watches = Watches::new();
    let osr = Frame::compiled(4).reporting_exit(true);
    assert_eq!(action(&mut watches, A, osr, Want::Exit), Action::Nothing);
    assert!(watches.may_osr_reporting_exit(4) && !watches.may_osr(4));
    assert_eq!(action(&mut watches, B, osr, Want::Locations), Action::DeoptimizeNow(4));
    assert!(!watches.may_osr_reporting_exit(4));
}

#[test]
fn interpreter_only_mode_is_counted_for_each_tool() {
    let mut watches = Watches::new();
    for tool in [A, A, B] {
        watches.enter_interpreter_only(tool);
    }
    watches.leave_interpreter_only(B).unwrap();
    assert_eq!(watches.leave_interpreter_only(B), Err(Error::NotInterpreterOnly));
    watches.leave_interpreter_only(A).unwrap();
    assert!(watches.is_interpreter_only());
    assert!(!watches.may_osr(3) && !watches.may_osr_reporting_exit(3));
    watches.leave_interpreter_only(A).unwrap();
    assert!(!watches.is_interpreter_only() && watches.may_osr(3));
}

#[test]
fn a_bad_request_names_its_cause_and_changes_nothing() {
    let mut watches = watching(&[4]);
    let before = format!("{watches:?}");
    for (frame, error) in [
        (Some(Frame::interpreted(4)), Error::Duplicate),
        (Some(Frame::opaque(5)), Error::OpaqueFrame),
        (Some(Frame::interpreted(usize::MAX)), Error::NoSuchFrame),
        (None, Error::NoSuchFrame),
    ] {
        assert_eq!(watches.watch(A, frame, Want::Locations), Err(error));
    }
    assert_eq!(format!("{watches:?}"), before);
    assert_eq!(Tool::new(Tool::LIMIT), None);
}

#[test]
fn a_stale_token_never_removes_a_later_watch_at_its_depth() {
    let mut watches = Watches::new();
    let old = watch(&mut watches, A, 4).token;
    assert_eq!(watches.exit(4, Reason::TailCall)[0].token, old);
    let new = watch(&mut watches, A, 4).token;
    assert_eq!(watches.unwatch(old), Err(Error::StaleToken));
    assert_eq!(watches.unwatch(new), Ok(()));
    assert_eq!(watches.unwatch(new), Err(Error::StaleToken));
}

#[test]
fn a_token_never_removes_a_watch_of_another_thread() {
    let foreign = watch(&mut Watches::new(), A, 4).token;
    assert_eq!(watching(&[4]).unwatch(foreign), Err(Error::StaleToken));
}

#[test]
fn compiled_code_finds_the_watermark_at_the_documented_offset() {
    fn load<T>(value: &T, offset: usize) -> usize {
        // SAFETY: the crate documents an aligned, initialized `usize` at this offset in `value`.
        unsafe { std::ptr::from_ref(value).byte_add(offset).cast::<usize>().read() }
    }
    let mut stepper = Stepper::<u128>::new();
    assert_eq!(load(&stepper, Stepper::<u128>::WATERMARK_OFFSET), 0);
    let _ = watch(stepper.watches_mut(), A, 41);
    assert_eq!(load(&stepper, Stepper::<u128>::WATERMARK_OFFSET), 42);
    assert_eq!(load(stepper.watches(), Watches::WATERMARK_OFFSET), 42);
}

#[test]
fn mounting_names_each_frame_once_even_if_the_runtime_split_one_meanwhile() {
    let mut watches = Watches::new();
    watches.unmount();
    for frame in [Frame::inlined(8, 4), Frame::compiled(6), Frame::compiled(4)] {
        action(&mut watches, A, frame, Want::Exit);
    }
    assert_eq!(watches.mount(), [6, 4]);
}

#[test]
#[should_panic = "a frame is inlined into a caller"]
fn a_frame_cannot_be_inlined_into_its_callee() {
    let _ = Frame::inlined(16, 24);
}
