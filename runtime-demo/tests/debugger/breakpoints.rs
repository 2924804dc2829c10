use runtime_demo::engine::Tier;
use runtime_demo::frontend::Source;
use runtime_demo::tools::debugger::{Code, Container, Error, Reason};

use crate::session::{MAIN, Session, options};

const TIERS: [Tier; 2] = [Tier::Interpreter, Tier::Jit];

fn has_code(session: &Session, name: &str) -> bool {
    let vm = &session.machine().vm;
    let method = vm.methods.iter().find(|method| vm.method_name(method) == name).unwrap();
    !std::ptr::fn_addr_eq(method.entry.load(), vm.stubs.interpret)
}

/// `Hot`, paused with its loop in compiled code.
fn hot() -> Session {
    let mut session = Session::new("Hot", Tier::Tiered);
    session.launch(&[]);
    wait_until_hot(&mut session);
    session
}

fn wait_until_hot(session: &mut Session) {
    session.pause_when("the loop is compiled", |it| {
        let is_hot = |name: &str, code| name == "Hot.spin" && code == Code::Compiled;
        has_code(it, "Hot.other") && it.stack(MAIN).iter().any(|it| is_hot(&it.name, it.code))
    });
}

#[test]
fn a_breakpoint_is_hit_in_an_inlined_copy_that_is_running_and_spares_other_code() {
    let mut session = hot();
    let id = session.break_at("leaf");
    assert!(has_code(&session, "Hot.other"));
    assert_eq!(session.go().reason, Reason::Breakpoint { ids: vec![id], complaint: None });
    let stack = session.stack(MAIN);
    let names: Vec<&str> = stack.iter().map(|frame| frame.name.as_str()).collect();
    assert_eq!(names, ["Hot.leaf", "Hot.middle", "Hot.spin", "Hot.main"]);
    let a: i64 = session.evaluate(Some(stack[2].id), "i & 1023").unwrap().text.parse().unwrap();
    assert_eq!(session.locals(stack[0].id), format!("a={} half=0.5 twice={}", a + 1, a * 2 + 2));

    session.remove_breakpoint(id).unwrap();
    session.resume().unwrap();
    wait_until_hot(&mut session);
}

#[test]
fn locals_read_correctly_in_compiled_and_inlined_frames() {
    let text = "public class Inlined {
        static int deep(int n) {
            // Too long to be inlined.
            for (int i = 0; i < 2; i++) {
                System.out.print(\"\" + i + n + i + n + i + n + i + n + i + n + i + n + i + n + i + n);
                System.out.print(\"\" + i + n + i + n + i + n + i + n + i + n + i + n + i + n + i + n);
                System.gc();
            }
            return 0; // deep
        }
        static int small(int a) { long wide = a + 5000000000L; String s = \"s\"; return deep(0); }
        static int outer(int[] box) { double d = box[0] / 2.0; char c = 'c'; return small(box[0]); }
        public static void main(String[] args) { outer(new int[] {7}); }
    }";
    let mut session = Session::of(Source::new("Inlined.java", text), options(Tier::Jit));
    session.break_at("deep");
    session.launch(&[]);
    session.stop();
    let stack = session.stack(MAIN);
    assert_eq!(stack[1].code, Code::Inlined);
    assert_ne!(stack[2].code, Code::Interpreted);
    assert_eq!(session.locals(stack[1].id), "a=7 wide=5000000007 s=\"s\"");
    assert_eq!(session.locals(stack[2].id), "box=int[1] {7} d=3.5 c='c'");
}

#[test]
fn setting_a_local_of_a_compiled_frame_changes_what_it_does() {
    let mut session = hot();
    let spin = |it: &Session| it.stack(MAIN).into_iter().find(|it| it.name == "Hot.spin").unwrap();
    let locals = Container::Locals(spin(&session).id);
    assert_eq!(session.set_variable(&locals, "step", "step + 4", None).unwrap().text, "5");
    assert_eq!(spin(&session).code, Code::Interpreted);
    assert_eq!(session.print(MAIN, "done = true"), "true");
    assert_eq!(session.finish(), (0, "5\n".into()));
}

#[test]
fn fields_elements_and_statics_can_be_set_but_only_to_values_of_their_types() {
    let mut session = Session::new("Basics", Tier::Jit);
    session.run_to("print", &[]);
    let frame = session.stack(MAIN).remove(0);
    let mut inside = |text| session.evaluate(Some(frame.id), text).unwrap().children.unwrap();
    let (point, big) = (inside("p").container, inside("big").container);
    let mut set = |container, name, text| {
        let outcome = session.set_variable(container, name, text, Some(frame.id));
        outcome.map(|variable| variable.text)
    };
    assert_eq!(set(&point, "x", "p.y * 10").unwrap(), "40");
    assert_eq!(set(&big, "[9]", "'a'").unwrap(), "97");
    let statics = Container::Statics(frame.class);
    assert_eq!(set(&statics, "total", "big[9]").unwrap(), "97");
    assert!(matches!(set(&point, "x", "\"text\""), Err(Error::Expression(_))));
    assert!(matches!(set(&big, "[100000]", "1"), Err(Error::NoSuchVariable(_))));
    assert_eq!(session.finish(), (0, "97 44\n".into()));
}

#[test]
fn a_condition_stops_only_where_it_holds_with_or_without_calls() {
    for (tier, condition) in TIERS.into_iter().zip(["i % 2 == 1", "square(i) % 2 == 1"]) {
        let mut session = Session::new("Basics", tier);
        session.break_if("loop", Some(condition));
        session.launch(&[]);
        session.stop();
        assert_eq!(session.print(MAIN, "i"), "1");
        session.go();
        assert_eq!(session.print(MAIN, "i"), "3");
        assert_eq!(session.finish(), (0, "37 7\n".into()));
    }
}

#[test]
fn a_condition_that_throws_stops_and_says_so() {
    let mut session = Session::new("Basics", Tier::Jit);
    session.break_if("loop", Some("10 / (i - 2) > 100"));
    session.launch(&[]);
    let Reason::Breakpoint { complaint, .. } = session.stop().reason else { panic!() };
    assert!(complaint.unwrap().contains("ArithmeticException"));
    assert_eq!(session.finish().0, 0);
}

#[test]
fn a_line_is_hit_once_each_time_that_control_comes_to_it() {
    let text = "public class Lines {
        static int id(int a, int b) { return a; }
        public static void main(String[] args) {
            int n = id(id(1, 2), // long
                id(3, 4));
            for (int i = 0; i < 9; i++) n++; // one line
            while (n < 12) { // condition
                try {
                    if (++n == 12) throw new Error();
                } catch (Error e) {
                    return;
                } finally {
                    id(n, n); // finally
                }
            }
        }
    }";
    for (marker, expected) in [("long", 1), ("one line", 1), ("condition", 2), ("finally", 2)] {
        let mut session = Session::of(Source::new("Lines.java", text), options(Tier::Interpreter));
        session.break_at(marker);
        session.launch(&[]);
        session.stop();
        (1..expected).for_each(|_| drop(session.go()));
        assert_eq!(session.finish().0, 0, "{marker}");
    }
}

#[test]
fn an_uncaught_exception_stops_once_where_it_is_thrown() {
    for tier in TIERS {
        let mut session = Session::new("Basics", tier);
        session.break_on_uncaught(true);
        session.launch(&["oops"]);
        let thrown = Reason::Exception("java.lang.IllegalStateException: oops".into());
        assert_eq!(session.stop().reason, thrown);
        assert!(session.is_at(MAIN, "throw"));
        assert_eq!(session.print(MAIN, "p.sum()"), "7");
        assert_eq!(session.finish(), (1, "37 7\nfinally\n".into()));
    }
}

#[test]
fn every_thread_that_reaches_a_breakpoint_is_reported() {
    let text = "public class Crowd implements Runnable {
        public void run() {
            Thread.yield(); // here
        }
        public static void main(String[] args) throws InterruptedException {
            Thread[] all = new Thread[12];
            for (int i = 0; i < 6; i++) (all[i] = new Thread(new Crowd())).start();
            for (int i = 6; i < 12; i++) all[i] = Thread.startVirtualThread(new Crowd());
            for (int i = 0; i < 12; i++) all[i].join();
        }
    }";
    let mut session = Session::of(Source::new("Crowd.java", text), options(Tier::Tiered));
    session.break_at("here");
    session.launch(&[]);
    let mut threads = vec![session.stop().thread.0];
    threads.extend((1..12).map(|_| session.go().thread.0));
    threads.sort_unstable();
    assert_eq!(threads, (2..14).collect::<Vec<_>>());
    assert_eq!(session.finish().0, 0);
}
