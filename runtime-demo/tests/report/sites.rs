//! What the report says of each site.

use serde_json::json;

use crate::support::{Scratch, demo, guest, output};
use crate::{command, json, list, report, site};

/// Checks that the sites are the lines that end in `// => verdict`, with those verdicts, and that
/// `--check` has no complaint. Returns the guest's standard error.
fn expect(arguments: &str) -> String {
    let finished = report(&format!("--json --check --tier interpreter {arguments}"));
    let (report, mut expected) = (json(&finished), Vec::new());
    for file in arguments.split(' ').filter(|word| word.ends_with(".java")) {
        let text = std::fs::read_to_string(guest("report").join(file)).unwrap();
        for (line, text) in (1..).zip(text.lines()) {
            expected.extend(text.split_once("// => ").map(|(_, it)| json!([file, line, it])));
        }
    }
    let found = list(&report["sites"]).iter().map(|site| {
        json!([site["file"], site["line"], site["reason"].get("text").unwrap_or(&site["result"])])
    });
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|site| (site[0].to_string(), site[1].as_u64()));
    assert_eq!(found, expected);
    assert_eq!(report["check"]["disagreements"], json!([]));
    finished.err
}

#[test]
fn a_failed_cast_has_its_reason_although_the_call_is_never_made() {
    assert!(expect("CannotCast.java").contains("ClassCastException"));
}

#[test]
fn under_dotnets_refusals_a_covariant_return_is_an_explicit_override() {
    expect("--dotnet-refusals ExplicitOverride.java");
}

#[test]
fn under_dotnets_refusals_a_default_method_is_not_devirtualized() {
    expect("--dotnet-refusals DefaultMethod.java");
}

#[test]
fn every_call_whose_target_is_sure_is_direct_and_two_classes_get_two_guards() {
    expect("Sound.java");
    let report = json(&report("--json --tier interpreter Sound.java"));
    assert_eq!(list(&site(&report, "Sound.lopsided")["targets"]).len(), 2);
}

#[test]
fn a_separate_file_is_in_its_own_bubble_and_may_lack_a_method() {
    assert!(expect("Host.java --separate Plugin.java").contains("AbstractMethodError"));
}

#[test]
fn a_guard_needs_30_percent_of_virtual_calls_or_25_of_interface_calls() {
    expect("Thresholds.java");
}

#[test]
fn handlers_are_listed_and_cause_no_false_disagreement() {
    expect("Handlers.java");
}

#[test]
fn the_hottest_site_comes_first_and_calls_from_compiled_code_count() {
    let text = "class Counts {
        static class A { int f() { return 1; } }
        static class B extends A { int f() { return 2; } }
        static int once(A a) { return a.f(); }
        static int warm(A a) { return a.f(); }
        static int hot(A a) { return a.f(); }
        public static void main(String[] args) {
            A a = new A(), b = new B();
            once(a);
            for (int i = 0; i < 200000; i++) warm(a);
            // The change of class has its code thrown away, and its profile aged.
            for (int i = 0; i < 900000; i++) hot(i < 600000 ? a : b);
        }
    }";
    let scratch = Scratch::new();
    let path = scratch.write("Counts.java", text);
    for tier in ["interpreter", "jit", "tiered"] {
        let report = json(&command("jit-report", &[("", &path)], &format!("--json --tier {tier}")));
        let sites = list(&report["sites"]);
        let methods: Vec<_> = sites.iter().map(|site| &site["method"]).collect();
        assert_eq!(methods, ["Counts.hot", "Counts.warm", "Counts.once"], "{tier}");
        let calls: Vec<_> = sites.iter().map(|site| &site["calls"]).collect();
        assert_eq!(calls, [900_000, 200_000, 1], "{tier}");
    }
    let text = command("jit-report", &[("", &path)], "--tier jit").out;
    assert!(text.contains(" in Counts.hot\n    calls: 900000\n"), "{text}");
}

#[test]
fn a_method_too_large_to_compile_has_its_sites_listed() {
    let statements = "sum += sum / 3;".repeat(5_000);
    let main = format!("int sum = 1; {statements} new Object().hashCode();");
    let scratch = Scratch::new();
    let text = format!("class Huge {{ public static void main(String[] args) {{ {main} }} }}");
    let report = json(&command("jit-report", &[("", &scratch.write("Huge.java", text))], "--json"));
    let site = site(&report, "Huge.main");
    assert_eq!(site["reason"]["text"], "the calling method is too large to compile");
    assert_eq!(site["likely_classes"], json!([{"class": "Object", "count": 1, "percent": 100}]));
}

#[test]
fn a_method_that_ran_only_inlined_is_listed_and_one_that_did_not_run_is_not() {
    let report = json(&report("--json --tier jit Inlining.java -- 1"));
    let methods: Vec<_> = list(&report["sites"]).iter().map(|site| &site["method"]).collect();
    assert_eq!(methods, ["Inlining.ran"]);
    let copy = &report["sites"][0]["copies"][0];
    assert_eq!(
        (&copy["compiled_in"], &copy["is_inlined"]),
        (&json!("Inlining.main"), &json!(true))
    );
}

#[test]
fn the_report_ends_with_the_reasons_for_exact_sites_and_the_failure_rate() {
    let text = report("Host.java --separate Plugin.java").out;
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let end = "devirtualized 1 the call crosses a version bubble 2 the method could not be found 1 \
               Failure rate: 75.0% (3 of 4)";
    assert!(words.ends_with(end), "{text}");
    assert!(text.starts_with("Host.java:4: interface call of Service.start in Host.main\n"));
}

#[test]
fn the_report_follows_every_ending_while_a_daemon_runs() {
    for (ending, status) in [("return", 0), ("throw", 1), ("exit", 7)] {
        let finished = report(&format!("--json --check Endings.java -- {ending}"));
        assert_eq!(finished.status, Some(status), "{finished:?}");
        assert!(finished.err.starts_with("the guest's own output\n"), "{finished:?}");
        assert_eq!(site(&json(&finished), "Endings.Spinner.run")["result"], "direct");
    }
}

#[test]
fn the_check_agrees_with_programs_that_java_has_run() {
    for name in ["Inheritance", "Strings"] {
        let finished = report(&format!("--json --check ../conformance/{name}.java"));
        let check = &json(&finished)["check"];
        assert_eq!((finished.status, &check["disagreements"]), (Some(0), &json!([])));
        assert!(check["compared"].as_u64() > Some(5), "{check}");
    }
}

#[test]
fn the_tour_finds_each_of_the_five_reasons_once() {
    let tour = json(&output(demo().args(["tour", "devirtualization", "--json"])));
    let reasons = list(&tour["scenes"][0]["measured"]["reasons"]).iter();
    let counts: Vec<_> = reasons.map(|it| json!([it["code"], it["count"]])).collect();
    assert_eq!(json!(counts), json!([[1, 1], [2, 1], [3, 1], [4, 1], [5, 1]]));
    assert!(tour["scenes"][0]["setup"].as_str().unwrap().contains("--dotnet-refusals"));
}
