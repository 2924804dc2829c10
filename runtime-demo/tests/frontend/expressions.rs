//! A debugger's expressions.

use runtime_demo::bytecode::{self, Op, Type};
use runtime_demo::frontend::{Compiled, Diagnostic, Expression, Scope};

use crate::{compile, method, with_classes};

/// A program stopped in `Account.deposit`.
struct Stopped(Compiled);

impl Stopped {
    fn new() -> Self {
        let classes = "
            class Ledger { private int secret; private static int hidden() { return 1; } }
            class Account extends Ledger {
                static final int LIMIT = 10;
                long balance;
                void deposit(int amount, String note, Ledger other) { balance += amount; }
            }";
        Self(compile(&with_classes(classes)).unwrap())
    }

    fn evaluate(&mut self, text: &str, expected: Option<Type>) -> Result<Expression, Diagnostic> {
        let frame = method(&self.0.program, "deposit");
        let scope = Scope { class: frame.class, locals: &frame.locals };
        let expression = self.0.symbols.compile_expression(text, scope, expected)?;
        bytecode::verify_method(&expression.method).unwrap();
        Ok(expression)
    }
}

#[test]
fn the_parameters_are_the_variables_that_are_used() {
    let mut stopped = Stopped::new();
    for (text, used, returns) in [
        ("LIMIT * 2", &[][..], Some(Type::Int)),
        ("note == null && amount > 0", &["amount", "note"], Some(Type::Boolean)),
        ("balance += amount", &["this", "amount"], Some(Type::Long)),
        ("other.secret + secret + Ledger.hidden()", &["this", "other"], Some(Type::Int)),
        ("System.gc()", &[], None),
    ] {
        let Expression { method, arguments, .. } = stopped.evaluate(text, None).unwrap();
        assert!(arguments.iter().map(|local| &local.name).eq(used), "{text}: {arguments:?}");
        assert!(arguments.iter().map(|local| local.ty).eq(method.parameters), "{text}");
        assert_eq!(method.returns, returns, "{text}");
    }
}

#[test]
fn only_calls_creation_and_to_string_count_as_running_code() {
    let mut stopped = Stopped::new();
    let mut runs = |text| stopped.evaluate(text, None).unwrap().runs_user_code;
    assert_eq!(["balance / 2", "note + amount + null", "new int[2][3]"].map(&mut runs), [false; 3]);
    assert_eq!(["note.length()", "new Ledger()", "note + other"].map(&mut runs), [true; 3]);
}

#[test]
fn an_expected_type_converts_as_an_assignment_does() {
    let mut stopped = Stopped::new();
    assert_eq!(
        stopped.evaluate("amount", Some(Type::Double)).unwrap().method.returns,
        Some(Type::Double)
    );
    assert!(stopped.evaluate("65", Some(Type::Char)).is_ok());
    assert!(stopped.evaluate("balance", Some(Type::Int)).unwrap_err().message().contains("cast"));
}

#[test]
fn new_classes_and_strings_continue_the_programs_even_after_an_error() {
    let mut stopped = Stopped::new();
    let Compiled { program, .. } = &stopped.0;
    let (mut classes, mut strings) = (program.classes.clone(), program.strings.clone());
    assert!(stopped.evaluate("new Account[0][missing]", None).is_err());
    for (text, wanted) in [("first", "Account[]"), ("second", "Ledger[]"), ("first", "Account[]")] {
        let code = format!("\"{text}\" + new {wanted} {{}}");
        let expression = stopped.evaluate(&code, None).unwrap();
        classes.extend(expression.new_classes);
        strings.extend(expression.new_strings);
        let named = expression.method.code.iter().filter_map(|op| match op {
            Op::ConstString { string, .. } => String::from_utf16(&strings[string.index()]).ok(),
            Op::NewArray { class, .. } => Some(classes[class.index()].name.clone()),
            _ => None,
        });
        assert!(named.eq([text, wanted]));
    }
}

#[test]
fn a_bad_expression_is_explained() {
    let mut stopped = Stopped::new();
    for (text, message) in [
        ("amount = 1", "cannot assign the local variable `amount`"),
        ("amount++", "cannot assign the local variable `amount`"),
        ("", "expected an expression"),
        ("1 2", "expected the end of the expression"),
        ("note.value", "not in the supported subset"),
        (&"(".repeat(100_000), "too deeply"),
    ] {
        let error = stopped.evaluate(text, None).unwrap_err();
        assert!(error.message().contains(message), "{error}");
    }
}

#[test]
fn symbols_can_move_to_a_debuggers_thread() {
    let mut stopped = Stopped::new();
    assert!(std::thread::spawn(move || stopped.evaluate("1", None).is_ok()).join().unwrap());
}
