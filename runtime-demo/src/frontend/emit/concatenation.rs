//! String concatenation. An object becomes text as soon as it is evaluated.

use super::Emitter;
use crate::bytecode::{Reg, Type};
use crate::frontend::model::{CONSTRUCTOR, OBJECT, Ty};
use crate::frontend::typed::{Expr, Variables};

/// Operands that would take a frame past this many registers go through a builder, and need none.
const MOST_REGISTERS: usize = 256;

impl Emitter<'_> {
    pub(super) fn concatenate(&mut self, parts: &[Expr], dst: Reg) {
        let fits = usize::from(self.free) + parts.len() <= MOST_REGISTERS;
        if fits { self.join(parts, dst) } else { self.append_each(parts, dst) }
    }

    /// Adds up the operands' lengths, and writes them, from the last, into an array of that size.
    fn join(&mut self, parts: &[Expr], dst: Reg) {
        let pieces = Vec::from_iter(parts.iter().map(|part| self.piece(part)));
        let (end, chars) = (self.temporary(), self.temporary());
        self.load_int(end, 0);
        for &(piece, ty) in &pieces {
            self.call_string("measure", &[(end, Type::Int), (piece, ty)], end);
        }
        let array = self.call_string("blank", &[(end, Type::Int)], chars);
        for &(piece, ty) in pieces.iter().rev() {
            self.call_string("put", &[(chars, array), (end, Type::Int), (piece, ty)], end);
        }
        self.call_string("wrap", &[(chars, array)], dst);
    }

    /// Calls a static method of `String`, and returns the type of its result.
    fn call_string(&mut self, name: &str, arguments: &[(Reg, Type)], dst: Reg) -> Type {
        let (registers, types): (Vec<_>, Vec<_>) = arguments.iter().copied().unzip();
        let method = self.model.library_method("String", name, &types);
        self.invoke(method, None, &registers, Some(dst));
        self.model.method(method).returns.expect("each of these has a result")
    }

    /// Evaluates an operand into an integer, a character, or a string that may be null.
    fn piece(&mut self, part: &Expr) -> (Reg, Type) {
        let (ty, string) = (self.overload(part.ty), self.model.string_type());
        if [Type::Int, Type::Long, Type::Char, string].contains(&ty) {
            // It is read twice, and a debugger may set a variable in between.
            return (self.copy(part), ty);
        }
        let text = self.temporary();
        self.with_temporaries(|this| {
            let value = this.operand(part, Variables::NONE);
            this.call_string("valueOf", &[(value, ty)], text);
        });
        (text, string)
    }

    fn append_each(&mut self, parts: &[Expr], dst: Reg) {
        let builder =
            self.construct(self.model.library_method("StringBuilder", CONSTRUCTOR, &[]), &[], 0);
        for part in parts {
            self.with_temporaries(|this| {
                let value = this.operand(part, Variables::NONE);
                let append =
                    this.model.library_method("StringBuilder", "append", &[this.overload(part.ty)]);
                this.invoke(append, None, &[builder, value], None);
            });
        }
        let finish = self.model.library_method("StringBuilder", "toString", &[]);
        self.invoke(finish, None, &[builder], Some(dst));
    }

    /// The parameter type of the library's methods that turn a value into text.
    fn overload(&self, ty: Ty) -> Type {
        let is_exact = ty.is_primitive() || ty == self.model.string_type().into();
        if is_exact { ty.stored() } else { Type::Object(OBJECT) }
    }
}
