//! The shape of the code: what the interpreter's speed and the debugger depend on.

use runtime_demo::bytecode::format_double;
use runtime_demo::bytecode::{Condition, Method, Op, Reg};

use crate::{compile, method, with_classes, with_members};

/// The method `f` among these members.
fn compiled(members: &str) -> Method {
    method(&compile(&with_members(members)).unwrap().program, "f").clone()
}

#[test]
fn a_counted_loop_is_inverted_and_uses_its_locals_in_place() {
    let f = compiled(
        "static int f(int n, int sum) { for (int i = 0; i < n; i++) sum += i; return sum; }",
    );
    let [n, sum, i] = [0, 1, 2].map(Reg);
    let turn = [
        Op::Loop {},
        Op::AddInt { dst: sum, a: sum, b: i },
        Op::AddIntImm { dst: i, a: i, imm: 1 },
        Op::IfInt { is: Condition::Lt, a: i, b: n, target: 2 },
    ];
    assert_eq!(f.code[2..6], turn);
    assert_eq!(f.registers, 3);
}

#[test]
fn a_long_chain_needs_one_temporary() {
    let f = compiled(&format!("static int f(int x) {{ return x{}; }}", " * x".repeat(100)));
    assert_eq!((f.registers, f.code.len()), (2, 101));
}

#[test]
fn constants_fold_as_java_computes_them() {
    let truths = [
        "Integer.MIN_VALUE / -1 == Integer.MIN_VALUE && -7 % 2 == -1 && -7 / 2 == -3",
        "1 << 33 == 2 && 1L << 65 == 2 && -1 >>> 28 == 15 && -1L >>> -1 == 1 && 1 << 33L == 2",
        "(int) 1e30 == Integer.MAX_VALUE && (long) (0.0 / 0) == 0 && (char) -1.5 == 65535",
        "0.0 / 0 != 0.0 / 0 && !(0.0 / 0 <= 1) && 0.0 == -0.0 && -5.5 % 2 == -1.5",
        "\"\" + 'a' + 1 + 2L + 1e7 + true == \"a121.0E7true\" && 'a' + 1 + \"\" == \"98\"",
        "(true ? 'a' : 0) + \"\" == \"a\" && (true ? 1 : 2.0) + \"\" == \"1.0\"",
    ];
    for truth in truths {
        let f = compiled(&format!("static boolean f() {{ return {truth}; }}"));
        assert!(matches!(f.code[..], [Op::Const { bits: 1, .. }, Op::Return { .. }]), "{truth}");
    }
    let f = compiled("static int f() { return 1 / 0; }");
    assert!(f.code.iter().any(|op| matches!(op, Op::DivInt { .. })));
}

#[test]
fn doubles_are_formatted_as_in_java() {
    let values = [
        0.0,
        -0.0,
        100.0,
        0.001,
        9.9e-4,
        9_999_999.5,
        1e7,
        2e23,
        5e-324,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    let expected = "0.0 -0.0 100.0 0.001 9.9E-4 9999999.5 1.0E7 2.0E23 4.9E-324 -Infinity NaN";
    assert_eq!(values.map(format_double).join(" "), expected);
}

#[test]
fn a_class_is_initialized_once_on_each_path() {
    let f = compiled(
        "static class A { static int x = 1; }
         static void f(boolean b) { if (b) A.x++; A.x++; while (b) A.x++; }",
    );
    assert_eq!(f.code.iter().filter(|op| matches!(op, Op::InitClass { .. })).count(), 2);
}

#[test]
fn narrow_fields_fill_the_gap_that_a_superclass_leaves() {
    let text = with_classes(
        "class A { boolean a; } class B extends A { long l; int i; char c; boolean b; }",
    );
    let program = compile(&text).unwrap().program;
    let class = program.classes.iter().find(|class| class.name == "B").unwrap();
    let offsets: Vec<u32> = class.fields.iter().map(|field| field.offset).collect();
    assert_eq!((offsets, class.size), (vec![16, 12, 10, 9], 24));
}

#[test]
fn a_copy_of_finally_is_outside_the_scopes_that_were_left() {
    let f = compiled(
        "static void f(Object o) {
             try { synchronized (o) { int inner = 1; if (o == null) return; } }
             finally { System.gc(); }
         }",
    );
    let copies: Vec<u32> = (0..)
        .zip(&f.code)
        .filter(|(_, op)| matches!(op, Op::Native { .. }))
        .map(|(pc, _)| pc)
        .collect();
    assert_eq!(copies.len(), 3);
    for pc in copies {
        let visible = f.locals.iter().filter(|local| local.range.contains(&pc));
        assert!(visible.map(|local| &local.name).eq(["o"]));
        assert!(f.locks.iter().all(|lock| !lock.range.contains(&pc)));
        assert!(f.handlers.iter().all(|handler| !handler.range.contains(&pc)));
    }
}

#[test]
fn a_lock_is_held_from_just_after_its_enter_through_each_exit() {
    let f = compiled("synchronized int f(int x) { if (x > 0) return 1; return 1 / x; }");
    for (pc, op) in (0..).zip(&f.code) {
        let is_held = f.locks.iter().any(|lock| lock.range.contains(&pc));
        let is_outside =
            matches!(op, Op::MonitorEnter { .. } | Op::Return { .. } | Op::Throw { .. });
        assert_eq!(is_held, !is_outside, "{pc}: {op:?}");
    }
}

#[test]
fn no_instruction_claims_the_line_of_a_statement_that_was_skipped() {
    let f = compiled(
        "static void f(int x) {
             if (x > 0) {
                 if (x > 1)
                     x++;
             } else
                 x--;
         }",
    );
    assert_eq!(f.lines, [3, 4, 5, 0, 7, 8]);
}
