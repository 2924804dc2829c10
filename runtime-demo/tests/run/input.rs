//! Files and flags, good and bad.

use crate::support::{self, Finished, Scratch, guest};

#[track_caller]
fn assert_refused(finished: &Finished, parts: &[&str]) {
    assert_eq!((finished.status, &*finished.out), (Some(2), ""), "{finished:?}");
    assert_eq!(finished.err.matches("error:").count(), 1, "{}", finished.err);
    for part in parts {
        assert!(finished.err.contains(part), "no {part:?} in:\n{}", finished.err);
    }
}

#[test]
fn several_files_form_one_program_whose_main_is_in_the_first() {
    let [main, shapes] = ["Main", "Shapes"].map(|name| guest(&format!("run/several/{name}.java")));
    let arguments = ["--", "--stats", "", "größe 😀"];
    let finished =
        support::output(support::demo().arg("run").args([&main, &shapes]).args(arguments));
    assert_eq!(finished.out, "area 9\n[--stats]\n[]\n[größe 😀]\n");
    let trace = "\tat Square.<init>(Shapes.java:13)\n\tat Main.main(Main.java:10)\n";
    assert!(finished.err.ends_with(trace), "{}", finished.err);

    let reversed = support::output(support::demo().arg("run").args([&shapes, &main]));
    assert_eq!(reversed.all(), (Some(0), "the other main\n", ""));
    assert_refused(&support::run(&[], &main), &["Main.java:7:9", "Shape"]);
}

#[test]
fn line_endings_a_byte_order_mark_tabs_and_other_scripts_just_work() {
    let source = "class Größe {\n\tstatic void main(String[] 引数) {\n\t\t// ünï\n\
                  \t\tSystem.out.println(\"π≈3 😀\" + 引数.length);\n\t\tthrow new Error(\"é\");\n\t}\n}";
    let trace =
        "Exception in thread \"main\" java.lang.Error: é\n\tat Größe.main(my größe.java:5)\n";
    let scratch = Scratch::new();
    for (mark, ending) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
        let file =
            scratch.write("my größe.java", format!("{mark}{}", source.replace('\n', ending)));
        assert_eq!(support::run(&[], file).all(), (Some(1), "π≈3 😀0\n", trace), "{ending:?}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_refused_by_name() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("Folder.java")).unwrap();
    for name in ["Missing.java", "Folder.java"] {
        assert_refused(&support::run(&[], scratch.path(name)), &["cannot read", name]);
    }
}

#[test]
fn a_file_that_is_not_utf8_is_refused_as_such() {
    let scratch = Scratch::new();
    for bytes in [&b"class A { } // caf\xe9\n"[..], b"\xff\xfec\0l\0a\0s\0s\0"] {
        assert_refused(&support::run(&[], scratch.write("A.java", bytes)), &["A.java", "UTF-8"]);
    }
}

#[test]
fn a_bad_program_gets_one_diagnostic_before_anything_runs() {
    let scratch = Scratch::new();
    for (statement, parts) in [
        ("int x = ;", ["A.java:3:9", "expected"]),
        ("int x = \"text\";", ["A.java:3:9", "String"]),
        ("Runnable r = () -> {};", ["A.java:3:", "lambdas are not in the supported subset"]),
    ] {
        let source = format!(
            "class A {{ static void main(String[] a) {{\nSystem.out.println();\n{statement}\n}}}}"
        );
        let finished = support::run(&[], scratch.write("A.java", source));
        assert_refused(&finished, &parts);
        assert!(finished.err.contains(statement), "{}", finished.err);
    }
    assert_refused(&support::run(&[], scratch.write("Empty.java", "")), &["Empty.java", "main"]);
}

#[test]
fn a_wrong_call_is_refused_with_its_cause() {
    let file = guest("run/Uncaught.java");
    for (options, cause) in [
        (&["--tier", "fastest"][..], "interpreter, jit, tiered"),
        (&["--heap", "lots"], "such as 64m"),
        (&["--heap", "0"], "at least"),
        (&["--heap", "15000000t"], "cannot reserve"),
        (&["--fast"], "--fast"),
    ] {
        assert_refused(&support::run(options, &file), &[cause]);
    }
    assert_refused(&support::output(support::demo().arg("run")), &["<FILE>"]);
}

#[test]
fn a_file_with_no_command_gets_a_tip_to_use_run() {
    for line in [&["Foo.java"][..], &["--stats", "Foo.java"]] {
        assert_refused(
            &support::output(support::demo().args(line)),
            &["runtime-demo run Foo.java"],
        );
    }
}

#[test]
fn a_finalizer_gets_a_warning_that_it_is_never_called() {
    let (scratch, main) = (Scratch::new(), "static void main(String[] a) { System.gc(); }");
    let run = |method| {
        support::run(&[], scratch.write("A.java", format!("class A {{ {main}\n{method} }}")))
    };
    let warned = run("protected void finalize() {}");
    assert_eq!(warned.status, Some(0));
    assert!(warned.err.starts_with("warning: the collector never calls `finalize`"), "{warned:?}");
    assert!(warned.err.contains("A.java:2:16"), "{warned:?}");
    assert_eq!(run("void finalize(int other) {}").all(), (Some(0), "", ""));
}
