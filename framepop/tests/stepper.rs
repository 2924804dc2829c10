//! Steps, one behaviour at a time. Locations are line numbers, and depths are never consecutive.

use framepop::{Action, Error, Frame, Outcome, Reason, Step, Stepper, Tool, Want};

const TOOL: Tool = Tool::new(0).unwrap();
const LINE: u32 = 7;

fn frame(depth: usize) -> Frame {
    Frame::interpreted(depth)
}

fn stack() -> [Frame; 3] {
    [30, 20, 10].map(frame)
}

fn begun(step: Step, stack: impl IntoIterator<Item = Frame>) -> Stepper<u32> {
    let mut stepper = Stepper::new();
    stepper.begin(step, LINE, stack).unwrap();
    stepper
}

#[track_caller]
fn assert_idle(stepper: &Stepper<u32>) {
    let watches = stepper.watches();
    assert!(!stepper.is_stepping() && !watches.is_interpreter_only());
    // An exiting frame keeps the watermark up, but only a watch refuses OSR.
    assert!((0..watches.watermark()).all(|depth| watches.may_osr(depth)));
}

#[track_caller]
fn assert_stops(mut stepper: Stepper<u32>, depth: usize, line: u32) {
    assert!(stepper.should_stop(frame(depth), &line));
    assert_idle(&stepper);
}

#[test]
fn step_over_ignores_recursion_and_holds_only_its_own_frame() {
    let mut stepper = begun(Step::Over, stack());
    let watches = stepper.watches();
    assert!(!watches.may_osr_reporting_exit(30) && watches.may_osr(40) && watches.may_osr(20));
    assert!(!stepper.should_stop(frame(40), &(LINE + 1)) && !stepper.is_watched(40));
    assert!(!stepper.should_stop(frame(30), &LINE));
    assert_stops(stepper, 30, LINE + 1);
}

#[test]
fn step_in_stops_in_a_recursive_call_on_the_same_line() {
    let mut stepper = begun(Step::In, stack());
    assert!(!stepper.should_stop(frame(30), &LINE));
    assert_stops(stepper, 40, LINE);
}

#[test]
fn step_in_keeps_callees_interpreted_through_hidden_frames() {
    let mut stepper = begun(Step::In, stack());
    assert!(!stepper.should_stop(frame(40).hidden(true), &1));
    assert!(stepper.watches().is_interpreter_only() && !stepper.watches().may_osr(40));
    assert_stops(stepper, 50, 1);
}

#[test]
fn step_out_leaves_its_frame_in_code_that_reports_the_exit() {
    let mut stepper = Stepper::new();
    let osr = Frame::compiled(30).reporting_exit(true);
    assert_eq!(stepper.begin(Step::Out, LINE, [osr]), Ok(Action::Nothing));
    assert!(stepper.watches().may_osr_reporting_exit(30));
    assert!(!stepper.should_stop(frame(30), &(LINE + 1)));
}

#[test]
fn every_step_goes_on_in_a_compiled_caller_once_that_is_deoptimized() {
    for step in [Step::In, Step::Over, Step::Out] {
        let mut stepper = begun(step, stack());
        let outcome = stepper.exit(30, Reason::Returned, [Frame::inlined(20, 10)]);
        assert_eq!((outcome.action, outcome.events), (Action::DeoptimizeNow(10), vec![]));
        assert!(!stepper.watches().may_osr_reporting_exit(20));
        assert_stops(stepper, 20, LINE);
    }
}

#[test]
fn step_over_and_out_leave_a_hidden_caller_compiled_and_skip_its_callbacks() {
    for step in [Step::Over, Step::Out] {
        let mut stepper = begun(step, stack());
        let callers = [Frame::compiled(20).hidden(true), Frame::opaque(15), Frame::compiled(10)];
        assert_eq!(stepper.exit(30, Reason::Returned, callers).action, Action::DeoptimizeNow(10));
        assert!(!stepper.should_stop(frame(28), &1));
        assert_stops(stepper, 10, 1);
    }
}

#[test]
fn step_in_deoptimizes_a_hidden_caller_to_catch_its_next_callback() {
    let mut stepper = begun(Step::In, stack());
    let callers = [Frame::compiled(20).hidden(true), frame(10)];
    assert_eq!(stepper.exit(30, Reason::Returned, callers).action, Action::DeoptimizeNow(20));
    assert_stops(stepper, 30, LINE);
}

#[test]
fn an_exception_takes_the_step_to_its_handler() {
    let mut stepper = begun(Step::Out, stack());
    assert_eq!(stepper.unwind_to(30, stack()), Outcome::default());
    assert!(!stepper.should_stop(frame(30), &(LINE + 1)));
    stepper.unwind_to(10, stack());
    assert_stops(stepper, 10, 1);
}

#[test]
fn a_tail_call_is_stepped_over_or_into_like_any_call() {
    let [mut over, mut into] = [Step::Over, Step::In].map(|step| begun(step, stack()));
    over.exit(30, Reason::TailCall, stack());
    assert!(!over.should_stop(frame(30), &1));
    assert_stops(over, 20, 1);
    into.exit(30, Reason::TailCall, []);
    assert_stops(into, 30, LINE);
}

#[test]
fn a_step_ends_with_its_thread() {
    for step in [Step::In, Step::Over, Step::Out] {
        for reason in [Reason::Returned, Reason::Unwound, Reason::FiberDropped] {
            let mut stepper = begun(step, [frame(0)]);
            stepper.exit(0, reason, [frame(0)]);
            assert_idle(&stepper);
        }
    }
    let mut unanchored = begun(Step::In, [Frame::opaque(0)]);
    unanchored.exit(0, Reason::FiberDropped, []);
    assert_idle(&unanchored);
}

#[test]
fn a_step_in_a_popped_frame_goes_on_in_the_caller() {
    let mut stepper = begun(Step::Over, stack());
    assert_eq!(stepper.pop_frame(30, [Frame::compiled(20)]), Action::DeoptimizeNow(20));
    assert!(!stepper.should_stop(frame(30), &1));
    assert_stops(stepper, 20, LINE);
}

#[test]
fn cancelling_leaves_nothing_of_the_step_and_everything_of_the_tools() {
    let mut stepper = Stepper::new();
    let watches = stepper.watches_mut();
    watches.unmount();
    let watch = watches.watch(TOOL, frame(10), Want::Exit).unwrap();
    let action = stepper.begin(Step::In, LINE, [Frame::compiled(30)]);
    assert_eq!(action, Ok(Action::DeoptimizeOnMount(30)));
    stepper.cancel();
    assert_eq!(stepper.watches_mut().mount(), []);
    assert_eq!(stepper.exit(10, Reason::Returned, []).events[0].token, watch.token);
    assert_idle(&stepper);
}

#[test]
fn a_tool_shares_a_frame_with_a_step_and_cannot_disturb_it() {
    let mut stepper = begun(Step::Out, stack());
    let _ = stepper.watches_mut().watch(TOOL, frame(30), Want::Exit).unwrap();
    assert_eq!(stepper.clone().exit(30, Reason::Returned, stack()).events.len(), 1);
    stepper.watches_mut().clear(TOOL);
    assert!(stepper.is_watched(30));
}

fn stopped_at_exit(step: Step) -> Stepper<u32> {
    let mut stepper = begun(step, stack());
    stepper.set_stop_at_exit(true);
    assert!(!stepper.begin_exit(40, Reason::Returned, stack()).stop);
    stepper.end_exit(40);
    assert!(stepper.begin_exit(30, Reason::Returned, stack()).stop);
    assert_idle(&stepper);
    stepper
}

#[test]
fn a_step_begun_at_an_exit_applies_to_the_caller() {
    for step in [Step::In, Step::Over] {
        let mut stepper = stopped_at_exit(step);
        let action = stepper.begin(step, LINE, [frame(30), Frame::compiled(20)]);
        assert_eq!(action, Ok(Action::DeoptimizeNow(20)));
        stepper.end_exit(30);
        assert_stops(stepper, 20, LINE);
    }
    let mut stepper = stopped_at_exit(Step::Out);
    stepper.begin(Step::Out, LINE, stack()).unwrap();
    stepper.end_exit(30);
    assert!(!stepper.should_stop(frame(20), &1));
    assert!(stepper.begin_exit(20, Reason::Unwound, stack()).stop);
}

#[test]
fn a_step_stops_at_an_exit_only_if_asked_and_only_in_a_visible_frame() {
    let mut unasked = begun(Step::Over, stack());
    assert!(!unasked.begin_exit(30, Reason::Returned, stack()).stop);
    unasked.end_exit(30);
    assert_stops(unasked, 20, LINE);

    let mut hidden = begun(Step::In, [frame(30).hidden(true)]);
    hidden.set_stop_at_exit(true);
    assert!(!hidden.begin_exit(30, Reason::Returned, stack()).stop);
}

#[test]
fn a_refused_step_keeps_the_one_under_way() {
    let mut stepper = begun(Step::Over, stack());
    assert_eq!(stepper.begin(Step::In, 1, []), Err(Error::NoSuchFrame));
    let unseen = [Frame::opaque(30), frame(20).hidden(true)];
    assert_eq!(stepper.begin(Step::Out, 1, unseen), Err(Error::OpaqueFrame));
    assert_stops(stepper, 30, 1);
}

#[test]
fn the_location_type_sets_the_granularity() {
    let mut by_column = Stepper::new();
    by_column.begin(Step::Over, (LINE, 4), stack()).unwrap();
    assert!(!by_column.should_stop(frame(30), &(LINE, 4)));
    assert!(by_column.should_stop(frame(30), &(LINE, 12)));
}

#[test]
fn the_stack_is_read_no_further_than_the_step_needs() {
    let then_panic = |depth| [frame(depth)].into_iter().chain(std::iter::from_fn(|| panic!()));
    let mut stepper = begun(Step::Over, then_panic(30));
    stepper.exit(30, Reason::Returned, then_panic(20));
    assert_stops(stepper, 20, LINE);
}

#[test]
fn a_step_in_with_no_caller_to_watch_ends_with_its_thread() {
    for reason in [Reason::Returned, Reason::Unwound] {
        let mut stepper = begun(Step::In, [frame(0)]);
        stepper.exit(0, Reason::TailCall, []);
        stepper.exit(10, reason, [Frame::opaque(0)]);
        assert!(stepper.is_stepping());
        stepper.exit(0, reason, []);
        assert_idle(&stepper);
    }
}

#[test]
fn a_step_in_begun_at_an_exit_does_not_stop_in_that_frame_again() {
    let mut stepper = stopped_at_exit(Step::In);
    stepper.begin(Step::In, LINE, stack()).unwrap();
    assert!(!stepper.should_stop(frame(30), &LINE));
    stepper.end_exit(30);
    assert_stops(stepper, 30, LINE);
}

#[test]
fn a_step_in_begun_at_the_last_exit_goes_on_only_after_a_tail_call() {
    let mut stepper = Stepper::new();
    stepper.begin_exit(0, Reason::Returned, []);
    assert_eq!(stepper.begin(Step::In, LINE, [frame(0)]), Err(Error::NoSuchFrame));
    stepper.end_exit(0);

    stepper.begin_exit(0, Reason::TailCall, []);
    assert_eq!(stepper.begin(Step::Over, LINE, [frame(0)]), Err(Error::NoSuchFrame));
    assert_eq!(stepper.begin(Step::In, LINE, [frame(0)]), Ok(Action::Nothing));
    stepper.end_exit(0);
    assert_stops(stepper, 0, LINE);
}

#[test]
fn a_step_stops_at_the_exit_of_a_visible_caller_that_a_jump_reached() {
    for hidden in [false, true] {
        let mut stepper = begun(Step::Over, stack());
        stepper.set_stop_at_exit(true);
        let stack = [frame(30), frame(20).hidden(hidden), frame(10)];
        assert_eq!(stepper.begin_exit(20, Reason::Returned, stack).stop, !hidden);
        assert_eq!(stepper.is_stepping(), hidden);
    }
}

#[test]
fn a_step_left_in_an_exit_callback_never_stops_in_a_later_frame() {
    let mut stepper = Stepper::new();
    stepper.begin_exit(30, Reason::Returned, stack());
    stepper.begin(Step::In, LINE, [frame(40)]).unwrap();
    stepper.end_exit(30);
    assert_idle(&stepper);
}

#[test]
fn a_step_refuses_a_depth_that_the_watermark_cannot_cover() {
    let refused = Stepper::new().begin(Step::Over, LINE, [frame(usize::MAX)]);
    assert_eq!(refused, Err(Error::NoSuchFrame));
}
