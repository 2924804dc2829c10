//! Which programs are refused, and how the reason is shown.

use runtime_demo::bytecode::Origin;
use runtime_demo::frontend::{self, Diagnostic, Source, limits};

use crate::{cases, compile, with_classes, with_statements};

fn refusal(text: &str) -> Diagnostic {
    compile(text).err().expect("the program is refused")
}

fn place(diagnostic: &Diagnostic) -> (u32, u32) {
    let location = diagnostic.location().expect("the error has a place");
    (location.line, location.column)
}

fn assert_refused_at_marks(table: &str) {
    let mut failures = Vec::new();
    for (marked, message) in cases(table) {
        let (before, after) = marked.split_once('»').expect("the case has a mark");
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let expected = (before.split('\n').count() as u32, column as u32);
        match compile(&format!("{before}{after}")) {
            Err(error) if error.message().contains(message) && place(&error) == expected => {}
            Err(error) => failures.push(format!("{marked}\nshould say: {message}\n{error}")),
            Ok(_) => failures.push(format!("{marked}\nwas accepted")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn an_ill_formed_program_is_refused_at_its_error() {
    assert_refused_at_marks(include_str!("cases/ill-formed.txt"));
}

#[test]
fn a_construct_outside_the_subset_is_named() {
    assert_refused_at_marks(include_str!("cases/unsupported.txt"));
}

#[test]
fn unusual_programs_of_the_subset_are_accepted() {
    let cases = cases(include_str!("cases/accepted.txt"));
    let errors = cases.iter().filter_map(|(text, _)| compile(text).err());
    let errors: Vec<String> = errors.map(|error| error.to_string()).collect();
    assert!(errors.is_empty(), "{}", errors.join("\n\n"));
}

#[test]
fn a_diagnostic_shows_the_place_and_the_line() {
    let error = refusal(&with_statements("    int größe = missing;"));
    let expected = "\
error: cannot find the variable `missing`
 --> Main.java:2:17
  |
2 |     int größe = missing;
  |                 ^^^^^^^";
    assert_eq!(error.to_string(), expected);
    assert!(error.render(true).contains('\x1b'));
}

#[test]
fn the_earliest_error_in_the_code_is_the_one_reported() {
    let text =
        with_classes("class A extends B { static int x = a; int y = b; }\nclass B { int z = c; }");
    assert_eq!(refusal(&text).message(), "cannot find the variable `a`");
}

#[test]
fn a_syntax_error_is_reported_before_a_later_bad_token() {
    assert_eq!(place(&refusal(&with_statements("int 1;\n\"open"))), (2, 5));
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let text = with_statements("int x = \"\x1b[2J\x07\u{9b}\u{202e}\";");
    let error = frontend::compile(&[Source::new("a\x1b[2J.java", text)]).err().unwrap();
    let shown = error.to_string();
    assert!(!shown.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{shown:?}");
}

#[test]
fn a_huge_line_is_cut_short_but_its_column_is_true() {
    let padding = "/* é */ ".repeat(10_000);
    let shown = refusal(&with_statements(&format!("{padding}missing++; {padding}"))).to_string();
    assert!(shown.contains("Main.java:2:80001") && shown.contains("missing++"), "{shown}");
    assert!(shown.len() < 1_000, "{shown}");
}

#[test]
fn line_endings_a_byte_order_mark_and_escapes_leave_places_true() {
    for ending in ["\n", "\r\n", "\r"] {
        let text = with_statements("// one\n\tint \\u0061 = b;").replace('\n', ending);
        assert_eq!(place(&refusal(&format!("\u{feff}{text}"))), (3, 15));
    }
}

#[test]
fn an_unreadable_file_is_named_with_the_cause() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("Main.java");
    let error = || Source::read(&path).unwrap_err();
    assert!(error().message().starts_with(&format!("cannot read {}: ", path.display())));

    std::fs::write(&path, b"class Main {\r\n  // caf\xe9\r\n}").unwrap();
    assert!(error().message().ends_with("Main.java is not valid UTF-8"));
    assert_eq!(place(&error()), (2, 9));

    std::fs::File::create(&path).unwrap().set_len(limits::SOURCE_BYTES as u64 + 1).unwrap();
    assert!(error().message().contains("is too large"));
}

#[test]
fn an_error_names_the_file_that_it_is_in() {
    let main = Source::new("Main.java", with_statements("Other.run();"));
    let other = Source::new("Other.java", "class Other { static void run() { 1; } }");
    let error = frontend::compile(&[main, other]).err().unwrap();
    assert_eq!(error.location().unwrap().file, "Other.java");
}

#[test]
fn only_a_separate_class_may_lack_an_interface_method() {
    let main = Source::new("Main.java", with_statements("new Stale().run();"));
    let stale = Source::new("Stale.java", "class Stale implements Runnable {}");
    assert!(frontend::compile(&[main.clone(), stale.clone()]).is_err());

    let program = frontend::compile(&[main, stale.separate()]).unwrap().program;
    let class = program.classes.iter().find(|class| class.name == "Stale").unwrap();
    assert_eq!(program.sources[class.source.index()].origin, Origin::Separate);
    assert_eq!(class.dispatch.iter().filter(|(_, method)| method.is_none()).count(), 1);
}
