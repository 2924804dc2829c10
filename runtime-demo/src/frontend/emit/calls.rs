//! Calls, and the making of objects and arrays.

use super::Emitter;
use super::expressions::int_value;
use crate::bytecode::{Args, ClassId, Condition, Kind, MethodId, Op, Operand, Reg, Type};
use crate::frontend::model::{OBJECT, Ty};
use crate::frontend::syntax::Modifier;
use crate::frontend::typed::{Dispatch, Expr, ExprKind, Variables};

impl Emitter<'_> {
    pub(super) fn initialize(&mut self, class: ClassId) {
        let info = self.model.class(class);
        let is_known = self.initialized.is_some_and(|known| {
            known == class || !info.is_interface() && self.model.is_subclass(known, class)
        });
        if info.def.initializer.is_some() && !is_known {
            self.code.initialize(class);
        }
    }

    /// Evaluates expressions from left to right.
    fn operands(&mut self, list: &[Expr]) -> Vec<Reg> {
        let mut later = vec![Variables::NONE; list.len()];
        for index in (1..list.len()).rev() {
            later[index - 1] = later[index].union(list[index].assigns);
        }
        list.iter().zip(later).map(|(expr, later)| self.operand(expr, later)).collect()
    }

    pub(super) fn call(
        &mut self,
        method: MethodId,
        dispatch: Dispatch,
        arguments: &[Expr],
        dst: Option<Reg>,
        line: u32,
    ) {
        let receiver = (dispatch == Dispatch::Virtual).then(|| match arguments[0].ty {
            Ty::Value(Type::Object(class)) => class,
            _ => self.model.method(method).class,
        });
        let arguments = self.operands(arguments);
        self.code.at(line);
        let callee = self.model.method(method);
        match dispatch {
            Dispatch::Static if callee.native.is_none() => self.initialize(callee.class),
            Dispatch::NullChecked => self.code.push(Op::NullCheck { a: arguments[0] }),
            _ => {}
        }
        self.invoke(method, receiver, &arguments, dst);
    }

    /// Emits just the call instruction: a virtual one, if `on` gives the receiver's static type.
    /// With no `dst`, the result is dropped.
    pub(super) fn invoke(
        &mut self,
        method: MethodId,
        on: Option<ClassId>,
        arguments: &[Reg],
        dst: Option<Reg>,
    ) {
        let callee = self.model.method(method);
        // `Object`'s constructor is empty.
        if callee.class == OBJECT && callee.is_constructor() || !self.code.is_reachable() {
            return;
        }
        let (returns, native) = (callee.returns.map(Type::kind), callee.native);
        let Some(args) = Args::new(self.operands.len(), arguments.len()) else {
            return self.exceed(1 << 24, "arguments in a method");
        };
        let receiver = (!callee.is(Modifier::Static)).then_some(Kind::Ref);
        let kinds = receiver.into_iter().chain(callee.parameters.iter().map(|ty| ty.kind()));
        self.operands.extend(arguments.iter().zip(kinds).map(|(&reg, kind)| Operand { reg, kind }));

        let free = self.free;
        let dst = dst.or_else(|| returns.map(|_| self.temporary())).unwrap_or(Reg(0));
        self.free = free;
        let op = match (native, on) {
            (Some(native), _) => Op::Native { returns, dst, native, args },
            (None, Some(class)) => {
                Op::CallVirtual { returns, dst, method, args, site: self.next_site(class) }
            }
            (None, None) => Op::Call { returns, dst, method, args },
        };
        self.code.push(op);
    }

    fn next_site(&mut self, receiver: ClassId) -> u16 {
        let site = u16::try_from(self.receivers.len()).unwrap_or(u16::MAX);
        if site == u16::MAX {
            self.exceed(u16::MAX.into(), "calls in a method");
        }
        self.receivers.push(receiver);
        site
    }

    pub(super) fn construct(
        &mut self,
        constructor: MethodId,
        arguments: &[Expr],
        line: u32,
    ) -> Reg {
        let (class, object) = (self.model.method(constructor).class, self.temporary());
        self.code.at(line);
        self.initialize(class);
        let mut arguments = self.operands(arguments);
        arguments.insert(0, object);
        self.code.at(line);
        // Only a full heap can tell that it is made after its arguments. It is then still new as its
        // constructor stores them, which takes no write barrier.
        self.code.push(Op::New { dst: object, class });
        self.invoke(constructor, None, &arguments, None);
        object
    }

    pub(super) fn load_int(&mut self, dst: Reg, value: usize) {
        self.code.push(Op::Const { kind: Kind::Int, dst, bits: value as u64 });
    }

    fn element_of(&self, array: ClassId) -> Type {
        self.model.element_type(array).expect("the checker found an array")
    }

    pub(super) fn array_literal(&mut self, class: ClassId, elements: &[Expr]) -> Reg {
        let (storage, array) = (self.element_of(class).storage(), self.temporary());
        self.load_int(array, elements.len());
        self.code.push(Op::NewArray { dst: array, length: array, class });
        for (position, element) in elements.iter().enumerate() {
            self.with_temporaries(|this| {
                if int_value(element) != Some(0) && !matches!(*element.kind, ExprKind::Null) {
                    let (src, index) = (this.operand(element, Variables::NONE), this.temporary());
                    this.load_int(index, position);
                    this.code.push(Op::put_element(storage, src, array, index));
                }
            });
        }
        array
    }

    /// `new T[a][b]`.
    pub(super) fn new_nested_arrays(&mut self, class: ClassId, lengths: &[Expr], line: u32) -> Reg {
        let array = self.temporary();
        let registers = self.operands(lengths);
        self.code.at(line);
        let check = self.model.library_method("Vm", "checkLength", &[Type::Int]);
        for (length, &register) in lengths.iter().zip(&registers) {
            if int_value(length).is_none_or(|length| length < 0) {
                self.invoke(check, None, &[register], None);
            }
        }
        if self.code.is_reachable() {
            self.fill_nested_arrays(array, class, &registers);
        }
        array
    }

    fn fill_nested_arrays(&mut self, array: Reg, class: ClassId, lengths: &[Reg]) {
        let (length, inner_lengths) = (lengths[0], &lengths[1..]);
        self.code.push(Op::NewArray { dst: array, length, class });
        let (Type::Object(inner_class), [_, ..]) = (self.element_of(class), inner_lengths) else {
            return;
        };
        let (index, inner, end) = (self.temporary(), self.temporary(), self.code.label());
        let target = self.code.target(end);
        self.code.push(Op::IfIntImm { is: Condition::Eq, a: length, imm: 0, target });
        self.load_int(index, 0);
        let head = self.code.begin_loop();
        self.fill_nested_arrays(inner, inner_class, inner_lengths);
        self.code.push(Op::PutElement64 { kind: Kind::Ref, src: inner, array, index });
        self.code.push(Op::AddIntImm { dst: index, a: index, imm: 1 });
        let target = self.code.target(head);
        self.code.push(Op::IfInt { is: Condition::Lt, a: index, b: length, target });
        self.code.end_loop(head);
        self.code.bind(end);
    }
}
