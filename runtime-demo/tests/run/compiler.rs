//! What the compiler cannot afford stays interpreted.

use std::sync::Arc;

use runtime_demo::engine::jit::Reason;
use runtime_demo::engine::{Machine, Options, Tier};
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::{CapturedConsole, Stream};

/// `count` copies of `text`, each with its number for `#`.
fn numbered(text: &str, count: usize) -> String {
    (0..count).map(|number| text.replace('#', &number.to_string())).collect()
}

/// A program that calls `body` as the method `big`, and prints `x`.
fn program(body: &str) -> String {
    format!(
        "class Main {{ static int x, one = 1; static volatile int at = 1; static int[] a = new int[2]; static Object o = a;
            static void big() {{ {body} }}
            public static void main(String[] args) {{ big(); System.out.println(x); }} }}"
    )
}

fn array_locals(count: usize) -> String {
    numbered("int[] v# = new int[1];", count) + &numbered("x += v#.length;", count)
}

fn run(text: &str, options: Options) -> (Machine, String) {
    let program = frontend::compile(&[Source::new("Main.java", text)]).unwrap().program;
    let console = Arc::new(CapturedConsole::default());
    let mut options = Options { keep_transcripts: true, ..options };
    options.runtime.console = console.clone();
    let machine = Machine::new(Arc::new(program), options).unwrap();
    assert_eq!(machine.run(Vec::new()).unwrap(), 0);
    (machine, console.text(Stream::Out))
}

fn eager() -> Options {
    Options { tier: Tier::Jit, ..Options::default() }
}

/// Why each compilation of `big` made no code, if it made none.
fn refusals(machine: &Machine) -> Vec<Option<Reason>> {
    let transcripts = machine.engine.transcripts().into_iter();
    let own = transcripts.filter(|it| machine.vm.method(it.target.method).body.name == "big");
    own.map(|it| it.refusal).collect()
}

#[test]
fn a_method_whose_compilation_would_be_quadratic_stays_interpreted() {
    let (declare, sum) = (numbered("int v# = x + 1;", 1200), numbered("x += v#;", 1200));
    // Its index is volatile, so that each has its own check.
    let store = numbered("a[at] = y * 1#1;", 700);
    for (shape, body, printed) in [
        ("array locals", array_locals(400), 400),
        ("monitors", "synchronized (o) {".repeat(300) + "x++;" + &"}".repeat(300), 1),
        (
            "cases",
            format!("{declare} switch (x) {{ {} x++; }} {sum}", numbered("case #:", 5000)),
            1201,
        ),
        ("common products", format!("int y = one; {store} {store} x = a[1];"), 16991),
    ] {
        let (machine, out) = run(&program(&body), eager());
        assert_eq!(refusals(&machine), [Some(Reason::MethodTooLarge)], "{shape}");
        assert_eq!(out, format!("{printed}\n"), "{shape}");
    }
}

#[test]
fn a_long_method_whose_cost_is_linear_is_compiled() {
    let (machine, out) = run(&program(&numbered("a[x & 1] += one; x++;", 400)), eager());
    assert_eq!((refusals(&machine), &*out), (vec![None], "400\n"));
}

#[test]
fn arithmetic_that_the_optimizer_would_copy_into_every_branch_is_compiled_without_it() {
    let (chain, cases) =
        ("y = y * 31 + (y >> 3);".repeat(700), numbered("case #: x = y + #; return;", 700));
    let (machine, out) =
        run(&program(&format!("int y = x; {chain} switch (one) {{ {cases} }}")), eager());
    assert_eq!((refusals(&machine), &*out), (vec![None], "1\n"));
}

#[test]
fn once_the_code_cache_is_full_the_rest_is_interpreted() {
    let methods = numbered("static int m#() { return #; }", 40);
    let text = format!(
        "class Main {{ {methods} public static void main(String[] args) {{
            int x = 0; {} System.out.println(x); }} }}",
        numbered("x += m#();", 40)
    );
    let (machine, out) = run(&text, Options { code_limit: 160 << 10, optimize: false, ..eager() });
    assert_eq!(out, "780\n");
    assert!((2..=10).contains(&machine.vm.stats.compilations.get()), "{}", machine.vm.stats);
}

/// Threads take all but the margin, and then a method is called that needs more to compile.
#[test]
#[cfg(target_os = "linux")]
fn under_a_cap_on_address_space_the_compiler_takes_only_what_is_left() {
    use crate::support::{Scratch, capped, output};

    let scratch = Scratch::new();
    let body = "Filler.fill(); Late.work();";
    let rest = format!(
        "class Late {{ static int x; static void work() {{ {} Main.x = x; }} }}
        class Filler extends Thread {{
            public void run() {{ try {{ Thread.sleep(1000000); }} catch (InterruptedException e) {{}} }}
            static void fill() {{
                try {{ while (true) {{ Thread t = new Filler(); t.setDaemon(true); t.start(); }} }}
                catch (OutOfMemoryError e) {{}}
            }}
        }}",
        array_locals(260)
    );
    let file = scratch.write("Main.java", program(body) + &rest);
    let finished = output(capped(3_000_000).args(["run", "--tier", "jit"]).arg(file));
    assert_eq!(finished.all(), (Some(0), "260\n", ""));
}
