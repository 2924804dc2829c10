//! Programs near a limit compile, and those past one are refused.

use runtime_demo::bytecode::{VerifyError, verify};
use runtime_demo::frontend::{self, Source, limits};

use crate::{compile, with_classes, with_members, with_statements};

fn assert_refused(text: &str, reason: &str) {
    let error = compile(text).err().unwrap_or_else(|| panic!("accepted: {text:.200}"));
    assert!(error.message().contains(reason) && error.message().contains("limit"), "{error}");
}

fn repeat(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

/// Ways to nest: what comes first, each opening, the middle, each closing and what comes last.
const SHAPES: &[[&str; 5]] = &[
    ["x = ", "(", "x", ")", ";"],
    ["x = x", "", "", " + x", ";"],
    ["s = s", "", "", " + x", ";"],
    ["b = b", "", "", " && b", ";"],
    ["x = ", "- ", "x", "", ";"],
    ["x = ", "(int) ", "x", "", ";"],
    ["", "x = ", "x", "", ";"],
    ["", "x += ", "x", "", ";"],
    ["x = ", "b ? x : ", "x", "", ";"],
    ["x = ", "Math.abs(", "x", ")", ";"],
    ["x = ", "a[", "x", "]", ";"],
    ["", "new Thread(", "", ")", ";"],
    ["s", "", "", ".substring(0)", ";"],
    ["", "{", "", "}", ""],
    ["", "if (b) x++; else ", "x--;", "", ""],
    ["", "for (; b; ) ", "x++;", "", ""],
    ["", "switch (x) { default: ", "x++;", "}", ""],
    ["", "try {", "x++;", "} catch (Error e) {}", ""],
];

fn nested([first, open, middle, close, last]: [&str; 5], depth: usize) -> String {
    let (open, close) = (open.repeat(depth), close.repeat(depth));
    let locals = "int x = 0; int[] a = {0}; boolean b = false; String s = null;";
    with_statements(&format!("{locals} {first}{open}{middle}{close}{last}"))
}

#[test]
fn code_nested_almost_to_the_limit_compiles() {
    for &shape in SHAPES {
        let text = nested(shape, limits::NESTING as usize - 10);
        if let Err(error) = frontend::compile(&[Source::new("Main.java", text)]) {
            panic!("{shape:?}: {error}");
        }
    }
}

#[test]
fn code_nested_past_the_limit_is_refused() {
    for &shape in SHAPES {
        assert_refused(&nested(shape, 2 * limits::NESTING as usize), "too deeply");
    }
    let chains_in_chains = nested(["x = ", "(", "x", &format!("{})", "+x".repeat(100)), ";"], 100);
    assert_refused(&chains_in_chains, "too deeply");
    assert_refused(
        &nested(["a = ", "{", "", "}", ";"], 5_000).replace("a = {{", "int[] c = {{"),
        "too deeply",
    );
    assert_refused(&with_members(&repeat(100, |n| format!("static class C{n} {{"))), "too deeply");
}

#[test]
fn files_that_are_too_large_together_are_refused() {
    let half = Source::new("Half.java", " ".repeat(limits::SOURCE_BYTES / 2 + 1));
    let error = frontend::compile(&[half.clone(), half]).err().unwrap();
    assert!(error.message().starts_with("Half.java is too large"), "{error}");
}

#[test]
fn long_tokens_and_lists_are_refused() {
    assert_refused(&with_members(&format!("int {};", "é".repeat(100_000))), "name is too long");
    assert_refused(&with_members(&format!("String s = \"{}\";", "a".repeat(70_000))), "too long");
    assert_refused(&with_members(&format!("int{} a;", "[]".repeat(256))), "dimensions");
    let parameters = repeat(254, |n| format!(", int p{n}"));
    assert_refused(&with_members(&format!("void f(int p{parameters}) {{}}")), "parameters");
    assert_refused(&with_statements(&repeat(17_000, |n| format!("int v{n};"))), "variables");
}

#[test]
fn a_long_line_of_superclasses_is_refused_in_either_order() {
    let upwards = repeat(1_100, |n| format!("class C{n} extends C{} {{}}", n + 1));
    assert_refused(&with_classes(&format!("{upwards} class C1100 {{}}")), "supertypes");
    let downwards = repeat(1_100, |n| format!("class C{} extends C{n} {{}}", n + 1));
    assert_refused(&with_classes(&format!("class C0 {{}} {downwards}")), "supertypes");
}

#[test]
fn constants_cannot_grow_or_recurse_without_end() {
    let doubling = repeat(64, |n| format!("static final String S{} = S{n} + S{n};", n + 1));
    assert_refused(
        &with_members(&format!("static final String S0 = \"a\"; {doubling}")),
        "too long",
    );
    let forwards = repeat(5_000, |n| format!("static final int C{n} = Main.C{};", n + 1));
    assert_refused(&with_members(&format!("{forwards} static final int C5000 = 0;")), "too deeply");
    let backwards = repeat(5_000, |n| format!("static final int C{} = C{n} + 1;", n + 1));
    assert!(compile(&with_members(&format!("static final int C0 = 0; {backwards}"))).is_ok());
}

#[test]
fn finally_blocks_cannot_multiply_without_end() {
    let shape = ["", "try { x++; } finally {", "x--;", "}", ""];
    assert!(compile(&nested(shape, 8)).is_ok());
    assert_refused(&nested(shape, 100), "`finally`");

    let deep_return = format!("{} if (b) return; {}", "{".repeat(2_000), "}".repeat(2_000));
    let stacked = ["", "try {", &deep_return, &format!("}} finally {deep_return}"), ""];
    assert_refused(&nested(stacked, 12), "`finally`");
}

#[test]
fn work_that_is_a_product_of_sizes_is_bounded() {
    let text = format!("static final String S = \"{}\";", "a".repeat(60_000));
    let uses = "s = S + 1;".repeat(10_000);
    assert_refused(&with_members(&format!("{text} void f(String s) {{ {uses} }}")), "too complex");
}

fn verified(statements: &str) -> Result<(), VerifyError> {
    let text = with_statements(&format!("int x = 0; {statements}"));
    verify(&frontend::compile(&[Source::new("Main.java", text)]).unwrap().program)
}

/// The verifier counts its work, so passing it bounds the time and the memory.
#[test]
fn fifteen_thousand_live_locals_are_verified_within_the_limit_on_work() {
    let declared = repeat(15_000, |n| format!("Object v{n} = new Object();"));
    verified(&(declared + &repeat(15_000, |n| format!("if (v{n} == null) x++;")))).unwrap();
}

#[test]
fn handlers_that_multiply_the_work_of_verifying_are_refused() {
    let body = "if (x > 0) x++;".repeat(20_000);
    let nest = "try {".repeat(1_900) + &body + &"} catch (Error e) {}".repeat(1_900);
    assert!(matches!(verified(&nest), Err(VerifyError::TooComplex(_))));
}

#[test]
fn nested_concatenations_do_not_run_out_of_registers() {
    let opening = format!("{}(", "s + x + ".repeat(8));
    assert!(compile(&nested(["s = ", &opening, "s", ")", ";"], 1_100)).is_ok());
}
