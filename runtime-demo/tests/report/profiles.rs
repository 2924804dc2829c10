//! `--save-profile` and `--load-profile`.

use runtime_demo::frontend::{self, Source};
use runtime_demo::tools::report::{Format, SavedProfile};
use serde_json::{Value, json};

use crate::support::{Scratch, guest};
use crate::{command, fixture, json, read_json, site};

/// Runs an edited `Zoo.java` on hens, with the fixture's profile of mostly cats.
fn load_after(edit: impl Fn(String) -> String) -> (Value, Vec<String>) {
    let scratch = Scratch::new();
    let text = edit(std::fs::read_to_string(guest("report/Zoo.java")).unwrap());
    let (profile, source) = (fixture("profile-1.json"), scratch.write("Moved.java", text));
    let files = [("--load-profile", &*profile), ("", &*source)];
    let finished = command("jit-report", &files, "--json --tier interpreter -- hen 10");
    assert_eq!(finished.status, Some(0), "{finished:?}");
    let warnings = finished.err.lines().filter(|line| line.starts_with("warning: "));
    (json(&finished), warnings.map(String::from).collect())
}

fn assert_is_static(site: &Value) {
    assert_eq!(site["profile_source"], "static");
    assert_eq!(site["targets"][0], json!({"method": "Zoo.Cat.legs", "guard": "Zoo.Cat"}));
}

#[test]
fn the_profile_of_version_1_still_loads() {
    let (report, warnings) = load_after(|text| text);
    assert_is_static(site(&report, "Zoo.count"));
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_profile_survives_edits_elsewhere_and_changes_of_layout() {
    let (report, warnings) = load_after(|text| {
        let earlier = "class First { int[] field; String text() { return \"new\"; } }\n\n";
        let text = text.replace("return animal.legs();", "return animal // Why?\n . legs( );");
        earlier.to_owned()
            + &text.replace("static class Cat", "static void added() {} static class Cat")
    });
    assert_is_static(site(&report, "Zoo.count"));
    assert_eq!(warnings, [""; 0]);
}

#[test]
fn a_changed_method_alone_loses_its_profile_with_a_warning() {
    let (report, warnings) = load_after(|text| text.replace("animal.legs()", "animal.legs() + 1"));
    assert_eq!(site(&report, "Zoo.count")["profile_source"], "dynamic");
    assert_eq!(site(&report, "Zoo.greet")["profile_source"], "static");
    let [warning] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(warning.contains("profile-1.json") && warning.contains("Zoo.count(Zoo.Animal)"));
}

#[test]
fn a_class_that_has_gone_is_abstract_or_no_longer_fits_is_ignored() {
    for extra in [
        "",
        "static class Cat {}",
        "abstract static class Cat implements Animal {}",
        "interface Cat extends Animal {}",
    ] {
        let (report, _) = load_after(|text| {
            text.replace("Cat", "Dog").replace("interface", &format!("{extra} interface"))
        });
        let site = site(&report, "Zoo.count");
        assert_eq!(
            site["targets"],
            json!([{"method": "Zoo.Hen.legs", "guard": "Zoo.Hen"}]),
            "{extra}"
        );
        assert_eq!(site["likely_classes"][0]["percent"], 100, "{extra}");
    }
}

#[test]
fn a_call_whose_whole_profile_is_stale_warms_up_again_and_so_do_its_callers() {
    let text = std::fs::read_to_string(guest("report/Zoo.java")).unwrap();
    let saved = SavedProfile::read(&fixture("profile-1.json")).unwrap();
    let hot = |text: &str| {
        let program = frontend::compile(&[Source::new("Zoo.java", text)]).unwrap().program;
        let hot = saved.apply(&program).0.into_iter().filter(|(_, method)| method.is_hot);
        let names: Vec<_> = hot.map(|(id, _)| program.methods[id.index()].name.clone()).collect();
        ["count", "total"].map(|name| names.iter().any(|it| it == name))
    };
    assert_eq!(hot(&text.replace("Cat", "Dog")), [true, true]);
    assert_eq!(hot(&text.replace("Cat", "Dog").replace("Hen", "Fox")), [false, false]);
    assert_eq!(hot(&text.replace("animal.legs()", "animal.legs() + 1")), [false, false]);
}

#[test]
fn saving_adds_to_the_loaded_profile() {
    let scratch = Scratch::new();
    let path = scratch.path("profile.json");
    let both = [("--save-profile", &*path), ("--load-profile", &*path)];
    assert_eq!(command("run", &both[..1], "Zoo.java -- cat 5").out, "24\n");
    assert_eq!(read_json(&path)["methods"]["Zoo.count(Zoo.Animal)"]["is_hot"], false);
    assert_eq!(command("run", &both, "--tier interpreter Zoo.java -- hen 5000").err, "");

    let methods = &read_json(&path)["methods"];
    let classes = &methods["Zoo.count(Zoo.Animal)"]["sites"][0]["classes"];
    assert_eq!(*classes, json!({"Zoo.Cat": 4, "Zoo.Hen": 5001}));
    assert_eq!(methods["Zoo.total(Zoo.Animal[], int)"]["is_hot"], true, "it has a hot loop");
    assert_eq!(methods["Zoo.greet()"]["is_hot"], false);
}

#[test]
fn a_profile_is_saved_however_the_program_ends() {
    for (ending, status) in [("throw", 1), ("exit", 7)] {
        let scratch = Scratch::new();
        let path = scratch.path("profile.json");
        let line = format!("Endings.java -- {ending}");
        assert_eq!(command("run", &[("--save-profile", &path)], &line).status, Some(status));
        assert!(read_json(&path)["methods"]["Endings.Spinner.run()"].is_object());
    }
}
