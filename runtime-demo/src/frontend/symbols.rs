//! Compiling a debugger's expressions against a finished program.

use super::check::Checker;
use super::diagnostic::{Diagnostic, Result};
use super::emit::emit;
use super::model::Model;
use super::source::{Source, too_large};
use super::{limits, on_deep_stack, parser};
use crate::bytecode::{Class, ClassId, Local, Method, Type};

/// What the front end knows of a program's names.
pub struct Symbols {
    model: Model,
    /// How many classes and strings the program and the expressions so far have been given.
    known_classes: usize,
    known_strings: usize,
}

/// Where an expression stands.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    /// The class of the frame's method.
    pub class: ClassId,
    /// The frame's variables whose ranges contain its instruction, `this` included.
    pub locals: &'a [Local],
}

/// An expression, ready to run.
#[derive(Clone, Debug)]
pub struct Expression {
    /// A synthetic static method without lines that returns the value. Its `returns` is the
    /// expression's static type: `None` for a `void` call, and `Object` for `null`.
    pub method: Method,
    /// The variables that the expression uses: one for each of the method's parameters, in order.
    pub arguments: Vec<Local>,
    /// Whether it has a call, a `new` or a concatenation that calls an object's `toString`. If not,
    /// it runs none of the program's code, except to initialize a class.
    pub runs_user_code: bool,
    /// Classes to append to the program's before it runs: arrays, and the abstract types of `?:`.
    pub new_classes: Vec<Class>,
    /// String constants to append to the program's before it runs.
    pub new_strings: Vec<Box<[u16]>>,
}

impl Symbols {
    pub(super) fn new(model: Model) -> Self {
        Self { known_classes: model.classes.len(), known_strings: model.strings.len(), model }
    }

    /// Compiles an expression, which may use private members. With `expected`, the value is
    /// converted as an assignment to a variable of that type would convert it.
    ///
    /// The ids of later expressions count on the new classes and strings of this one, so append
    /// those even if it is never run.
    ///
    /// # Errors
    ///
    /// If the text is not an expression of the subset that is valid in `scope`, or assigns a local.
    pub fn compile_expression(
        &mut self,
        text: &str,
        scope: Scope<'_>,
        expected: Option<Type>,
    ) -> Result<Expression, Diagnostic> {
        if text.len() > limits::SOURCE_BYTES {
            return Err(too_large("the expression"));
        }
        let files = [Source::new("<expression>", text)];
        on_deep_stack(|| {
            self.compile(files[0].text(), scope, expected).map_err(|it| it.locate(&files))
        })
    }

    fn compile(
        &mut self,
        text: &str,
        scope: Scope<'_>,
        expected: Option<Type>,
    ) -> Result<Expression> {
        self.model.forget_steps();
        let syntax = parser::parse_expression(0, text)?;
        let checker = Checker::new(&mut self.model, &[], scope.class);
        let checked = checker.evaluation(&syntax, scope.locals, expected)?;
        let method =
            emit(&mut self.model, &checked.body, "<expression>", scope.class, None, syntax.span)?;
        let expression = Expression {
            method,
            arguments: checked.locals.iter().map(|&index| scope.locals[index].clone()).collect(),
            runs_user_code: checked.runs_code,
            new_classes: self.model.classes_from(self.known_classes),
            new_strings: self.model.strings_from(self.known_strings),
        };
        (self.known_classes, self.known_strings) =
            (self.model.classes.len(), self.model.strings.len());
        Ok(expression)
    }
}
