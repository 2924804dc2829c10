//! What the debugger stores must outlive a young collection.

use runtime_demo::engine::Tier;
use runtime_demo::frontend::Source;
use runtime_demo::runtime::threads::FiberId;
use runtime_demo::tools::debugger::{Container, FrameId, ThreadStatus};

use crate::session::{MAIN, Session, options};

const PROGRAM: &str = "class Old implements Runnable {
    static int waiting;
    int[] field;

    public synchronized void run() {
        int[] local = null;
        synchronized (Old.LOCK) { waiting++; }
        try { wait(); } catch (InterruptedException e) {}
    }

    static final Object LOCK = new Object();

    static int churn(int n) { return n == 0 ? 0 : new int[n].length + churn(n - 1); }

    static void main(String[] args) {
        Old object = new Old(), other = new Old();
        int[][] array = new int[1][];
        new Thread(object).start();
        Thread.startVirtualThread(other);
        for (boolean all = false; !all; ) synchronized (LOCK) { all = waiting == 2; }
        while (true) {
            synchronized (object) { waiting = 0; }
            Thread.yield(); // ready
        }
    }
}";

/// The frame of `run`, in a thread that waits there.
fn waiting_frame(session: &Session, thread: u32) -> FrameId {
    session.stack(FiberId(thread)).iter().find(|frame| frame.name == "Old.run").unwrap().id
}

#[test]
fn a_new_object_may_be_assigned_to_a_field_an_element_or_a_local_of_a_thread_that_waits() {
    let mut options = options(Tier::Interpreter);
    options.engine.runtime.gc_stress = true;
    let mut session = Session::of(Source::new("Old.java", PROGRAM), options);
    session.break_at("ready");
    session.launch(&[]);
    session.stop();
    while session.thread_status(FiberId(3)) != ThreadStatus::Unmounted {
        session.go();
    }
    let main = session.top_frame(MAIN).ok();
    let mut inside = |name| session.evaluate(main, name).unwrap().children.unwrap().container;
    let (object, array) = (inside("object"), inside("array"));
    let [mounted, unmounted] = [2, 3].map(|it| Container::Locals(waiting_frame(&session, it)));
    let places = [(object, "field"), (array, "[0]"), (mounted, "local"), (unmounted, "local")];
    for (container, name) in places {
        // Some collections are full, and would hide a mistake.
        for n in 1..=4 {
            session.set_variable(&container, name, &format!("new int[] {{{n}}}"), main).unwrap();
            session.print(MAIN, &format!("churn({n})"));
            let variables = session.variables(&container, 0..9).unwrap();
            let found = variables.iter().find(|it| it.name == name).unwrap();
            assert_eq!(found.text, format!("int[1] {{{n}}}"), "{name}");
        }
    }
}
