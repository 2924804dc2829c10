//! What the JIT does with calls, seen through the transcripts of real runs.

use std::sync::Arc;

use runtime_demo::bytecode::{MethodId, Op};
use runtime_demo::engine::jit::{
    Answer, Compiler, Environment, Error, Oracle, Outcome, Profile, ProfileSource, Question,
    Reason, Target, Transcript,
};
use runtime_demo::engine::{LiveOracle, Machine, Options, Tier};
use runtime_demo::frontend::{Source, compile};
use runtime_demo::runtime::{CapturedConsole, CodeId, Stream};
use runtime_demo::tools::report::{Format, SavedProfile};

use crate::fixture;
use crate::support::{guest, wait_until};

struct Run {
    machine: Machine,
    console: Arc<CapturedConsole>,
}

fn file(name: &str) -> Source {
    Source::read(guest("report").join(name)).unwrap()
}

fn tier(tier: Tier) -> Options {
    Options { tier, keep_transcripts: true, ..Options::default() }
}

/// With the profile of a run in which four animals in five were cats.
fn trained(options: Options) -> Options {
    let program = compile(&[file("Zoo.java")]).unwrap().program;
    let saved = SavedProfile::read(&fixture("profile-1.json")).unwrap();
    Options { profile: Arc::new(saved.apply(&program).0), ..options }
}

impl Run {
    fn start(source: Source, mut options: Options, arguments: &[&str]) -> Self {
        let console = Arc::new(CapturedConsole::default());
        options.runtime.console = console.clone();
        let machine = Machine::new(Arc::new(compile(&[source]).unwrap().program), options).unwrap();
        machine.vm.start(arguments.iter().map(|&it| it.into()).collect()).unwrap();
        Self { machine, console }
    }

    fn finish(source: Source, options: Options, arguments: &[&str]) -> Self {
        let run = Self::start(source, options, arguments);
        wait_until("the program to end", || run.machine.vm.threads.status().is_some());
        run
    }

    fn id(&self, name: &str) -> MethodId {
        let vm = &self.machine.vm;
        vm.methods.iter().find(|it| vm.method_name(it) == name).and_then(|it| it.id).expect(name)
    }

    fn compiled(&self, name: &str) -> Option<Transcript> {
        let target = Target { method: self.id(name), osr: None };
        self.machine.engine.transcripts().into_iter().find(|it| it.target == target)
    }

    /// How many copies of `callee` the code of `caller` has.
    fn copies(&self, callee: &str, caller: &str) -> usize {
        let callee = self.id(callee);
        self.compiled(caller).expect(caller).inlined.iter().filter(|&&it| it == callee).count()
    }
}

#[test]
fn a_guard_falls_back_to_the_ordinary_call_for_another_class_and_for_null() {
    for (animal, out, err) in [("cat", "42\n", ""), ("hen", "26\n", ""), ("no", "", "NullPointer")]
    {
        let run = Run::finish(file("Zoo.java"), trained(tier(Tier::Jit)), &[animal, "10"]);
        assert_eq!(run.console.text(Stream::Out), out);
        assert!(run.console.text(Stream::Err).contains(err));
        let transcripts = run.machine.engine.transcripts();
        let mut decisions = transcripts.iter().flat_map(|it| &it.decisions);
        let decision = decisions.find(|it| it.method == run.id("Zoo.count")).unwrap();
        let Outcome::Guarded(guesses) = &decision.outcome else { panic!("{decision:?}") };
        let targets = ["Zoo.Cat.legs", "Zoo.Hen.legs"].map(|name| run.id(name));
        assert_eq!(Vec::from_iter(guesses.iter().map(|it| it.target)), targets);
    }
}

#[test]
fn a_method_is_inlined_into_itself_two_levels_deep_and_then_its_base_case() {
    let run = Run::finish(file("Inlining.java"), tier(Tier::Jit), &["1"]);
    assert_eq!(run.copies("Inlining.depth", "Inlining.depth"), 2 + 1);
}

#[test]
fn a_large_callee_is_not_inlined_and_small_ones_stop_at_a_cap() {
    let steps = |count: usize| "x = x * 3 + 1;".repeat(count);
    let (small, large, calls) = (steps(10), steps(200), "x = small(x);".repeat(200));
    let text = format!(
        "class Main {{
            static int small(int x) {{ {small} return x; }}
            static int large(int x) {{ {large} return x; }}
            public static void main(String[] args) {{ int x = large(args.length); {calls} }}
        }}"
    );
    let run = Run::finish(Source::new("Main.java", text), tier(Tier::Jit), &[]);
    assert_eq!(run.copies("Main.large", "Main.main"), 0);
    assert!((2..100).contains(&run.copies("Main.small", "Main.main")));
}

#[test]
fn a_stack_trace_has_the_inlined_frames() {
    let [interpreted, compiled] =
        [Tier::Interpreter, Tier::Jit].map(|it| Run::finish(file("Inlining.java"), tier(it), &[]));
    // In this tier, a method with no code of its own can only have run inlined.
    for callee in ["Inlining.ran", "Inlining.Box.share"] {
        assert!(compiled.compiled(callee).is_none(), "{callee} was called");
    }
    let trace = compiled.console.text(Stream::Err);
    let lines = trace.lines().filter_map(|line| line.rsplit_once("Inlining.java:"));
    assert_eq!(Vec::from_iter(lines.map(|(_, line)| line)), ["4)", "9)", "25)"], "{trace}");
    assert_eq!(trace, interpreted.console.text(Stream::Err));
}

/// The runs have exact classes, final methods, both kinds of profile, OSR and library code.
#[test]
fn no_opt_never_devirtualizes_or_inlines() {
    let unoptimized = |it| Options { optimize: false, ..tier(it) };
    let early = Run::finish(file("Zoo.java"), trained(unoptimized(Tier::Jit)), &["cat", "10"]);
    let late = Run::start(file("Zoo.java"), unoptimized(Tier::Tiered), &["cat", "2000000000"]);
    let has_osr = || late.machine.engine.transcripts().iter().any(|it| it.target.osr.is_some());
    wait_until("compilation", || has_osr() && late.compiled("Zoo.count").is_some());
    late.machine.vm.halt(0);

    let mut decisions = Vec::new();
    for run in [early, late] {
        for transcript in run.machine.engine.transcripts() {
            assert_eq!(transcript.inlined, []);
            let resolves = |it: &(Question, Answer)| matches!(it.0, Question::Resolve { .. });
            assert!(!transcript.answers.iter().any(resolves));
            decisions.extend(transcript.decisions);
        }
        // The front end leaves even a final class's methods to the JIT.
        let main = &run.machine.vm.method(run.id("Zoo.main")).body;
        let equals = run.id("String.equals");
        assert!(
            !main.code.iter().any(|op| matches!(*op, Op::Call { method, .. } if method == equals))
        );
    }
    assert!(decisions.iter().all(|it| it.outcome == Outcome::Virtual(Reason::NotOptimizing)));
    assert!(decisions.iter().any(|it| it.exact_class.is_some()));
    for source in [ProfileSource::None, ProfileSource::Dynamic, ProfileSource::Static] {
        assert!(decisions.iter().any(|it| it.profile.source == source), "{source}");
    }
}

#[test]
fn a_loaded_profile_has_a_hot_method_compiled_well_on_its_first_call() {
    let text = file("Zoo.java").text().replace("args[1])));", "args[1]))); Thread.sleep(1000000);");
    let text = text.replace("main(String[] args)", "main(String[] args) throws Exception");
    // No turns, so neither `count` nor `legs` ever runs.
    let source = Source::new("Zoo.java", text.replace("greet() + ", ""));
    let program = compile(std::slice::from_ref(&source)).unwrap().program;
    let saved = SavedProfile::read(&fixture("profile-1.json")).unwrap();
    let options = Options { profile: Arc::new(saved.apply(&program).0), ..tier(Tier::Tiered) };
    let run = Run::start(source, options, &["cat", "0"]);
    wait_until("`total` to be compiled", || run.compiled("Zoo.total").is_some());
    run.machine.vm.halt(0);

    assert!(run.compiled("Zoo.main").is_none());
    assert!(run.copies("Zoo.Cat.legs", "Zoo.total") > 0);
    let oracle = LiveOracle::new(&run.machine.vm, &run.machine.engine);
    assert!(!oracle.method(run.id("Zoo.count")).is_cold);
    assert!(oracle.method(run.id("Thread.start")).is_cold);
}

/// Changes the answers of another oracle.
struct Altered<'a, F>(LiveOracle<'a>, F);

impl<F: FnMut(Answer) -> Answer> Oracle for Altered<'_, F> {
    fn ask(&mut self, question: Question) -> Result<Answer, Error> {
        self.0.ask(question).map(&mut self.1)
    }
}

fn compile_with(run: &Run, name: &str, alter: impl FnMut(Answer) -> Answer) -> (usize, Transcript) {
    let mut oracle = Altered(LiveOracle::new(&run.machine.vm, &run.machine.engine), alter);
    let target = Target { method: run.id(name), osr: None };
    let (code, transcript) =
        Compiler::new(true).unwrap().transcribe(&mut oracle, target, CodeId(0));
    (code.unwrap().addresses().len(), transcript)
}

#[test]
fn the_reason_does_not_change_the_code() {
    let run = Run::finish(file("Zoo.java"), tier(Tier::Interpreter), &["cat", "1"]);
    let refused = |reason: Reason| {
        let (size, transcript) = compile_with(&run, "Zoo.greet", |answer| match answer {
            Answer::Resolved(_) => Answer::Resolved(Err(reason)),
            other => other,
        });
        assert!(transcript.decisions.iter().all(|it| it.outcome == Outcome::Virtual(reason)));
        (size, transcript.inlined, Vec::from_iter(transcript.answers.iter().map(|it| it.0)))
    };
    let unknown = refused(Reason::from(99));
    (1..=5).for_each(|code| assert_eq!(refused(Reason::from(code)), unknown));
}

#[test]
fn a_transcribed_compilation_gets_one_answer_to_a_question_while_the_program_moves_on() {
    let run = Run::finish(file("Handlers.java"), tier(Tier::Interpreter), &[]);
    let mut others = 0..;
    let (_, transcript) = compile_with(&run, "Handlers.main", |answer| match answer {
        Answer::Profile(it) => Answer::Profile(Profile { others: others.next().unwrap(), ..it }),
        other => other,
    });
    let copies = transcript.decisions.iter().filter(|it| it.method == run.id("Handlers.shared"));
    let profiles: Vec<_> = copies.map(|it| &it.profile).collect();
    assert!(matches!(profiles[..], [first, second] if first == second), "{profiles:?}");
}

#[test]
fn where_stores_may_be_reordered_a_fence_ends_each_constructor_that_sets_final_fields() {
    let text = "class Main {
        static class Fixed { final int x; Fixed(int n) { x = n; if (n > 0) return; } }
        static class Loose { static final int[] ALL = {}; int x; Loose(int n) { x = n; } }
        static void main(String[] args) {}
    }";
    let run = Run::finish(Source::new("Main.java", text), tier(Tier::Interpreter), &[]);
    let size = |name: &str, reorders_stores: bool| {
        let alter = |answer| match answer {
            Answer::Environment(it) => Answer::Environment(Environment { reorders_stores, ..it }),
            other => other,
        };
        compile_with(&run, name, alter).0
    };
    assert!(size("Main.Fixed.<init>", true) > size("Main.Fixed.<init>", false));
    assert_eq!(size("Main.Loose.<init>", true), size("Main.Loose.<init>", false));
    // The interpreter fences at the same instruction.
    let code = &run.machine.vm.method(run.id("Main.Fixed.<init>")).body.code;
    let before_returns = code.windows(2).filter(|pair| pair[1] == Op::ReturnVoid {});
    assert_eq!(Vec::from_iter(before_returns.map(|pair| pair[0])), [Op::Freeze {}; 2]);
}
