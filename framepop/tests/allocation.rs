//! What must not allocate.

use std::hint::black_box;

use allocation_counter::measure;
use framepop::{Frame, Reason, Step, Stepper, Tool, Want};

const TOOL: Tool = Tool::new(0).unwrap();

#[test]
fn nothing_allocates_until_something_is_watched() {
    let mut stepper = Stepper::new();
    let idle = measure(|| {
        stepper = Stepper::<u32>::new().clone();
        assert!(!stepper.should_stop(Frame::interpreted(3), &1));
        black_box(stepper.begin_exit(3, Reason::Returned, []));
        stepper.end_exit(3);
        black_box(stepper.exit(2, Reason::Returned, []));
        black_box(stepper.unwind_to(0, []));
        let watches = stepper.watches_mut();
        watches.set_enabled(TOOL, false);
        watches.enter_interpreter_only(TOOL);
        watches.leave_interpreter_only(TOOL).unwrap();
        watches.clear(TOOL);
        watches.unmount();
        black_box(watches.mount());
    });
    assert_eq!(idle.count_total, 0);

    let watching = measure(|| {
        let _ = stepper.watches_mut().watch(TOOL, Frame::interpreted(0), Want::Exit).unwrap();
    });
    assert_eq!(watching.count_total, 1);
}

#[test]
fn a_step_that_has_begun_allocates_no_more() {
    let stack = || (0..3).rev().map(Frame::interpreted);
    let mut stepper = Stepper::new();
    stepper.begin(Step::Over, 1, stack()).unwrap();
    let stepping = measure(|| {
        black_box(stepper.exit(2, Reason::Returned, stack()));
        black_box(stepper.unwind_to(0, stack()));
        assert!(stepper.should_stop(Frame::interpreted(0), &1));
    });
    assert_eq!(stepping.count_total, 0);
}
