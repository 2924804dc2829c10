//! Listing and changing variables: locals, statics, fields and elements.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::stacks::locals_at;
use super::value::{Member, Value, array_length, class_of, members};
use super::{Debugger, Error, FrameId, LABEL, Result};
use crate::bytecode::{ClassId, Local, StaticField, Type};
use crate::runtime::heap::Root;
use crate::runtime::{Frame, Slot, Vm};

/// Something that has variables in it.
#[derive(Clone)]
pub enum Container {
    Locals(FrameId),
    Statics(ClassId),
    /// These keep the object or the array alive.
    Fields(Root),
    Elements(Root),
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    /// An object's own class, and otherwise the declared type.
    pub type_name: String,
    /// One line.
    pub text: String,
    pub children: Option<Children>,
}

#[derive(Clone)]
pub struct Children {
    pub container: Container,
    pub count: usize,
}

/// How a call ended.
pub struct Ended {
    /// `Class.method returned 4`, or `Class.method threw` and the exception.
    pub summary: String,
    /// What it returned or threw, unless that is nothing.
    pub value: Option<Variable>,
}

impl Variable {
    /// No object may move meanwhile. The type of a `void` call is `None`.
    pub(super) fn new(vm: &Vm, name: &str, ty: Option<Type>, value: &Value) -> Self {
        let (mut ty, mut children) = (ty, None);
        if let Value::Object(root) = value {
            let (object, length) = (root.get(), array_length(vm, root.get()));
            ty = Some(Type::Object(class_of(vm, object).id));
            let count = length.unwrap_or_else(|| members(vm, object, 0).count());
            let container = if length.is_some() { Container::Elements } else { Container::Fields };
            let is_leaf = count == 0 || vm.string_units(object).is_some();
            children = (!is_leaf).then(|| Children { container: container(root.clone()), count });
        }
        let type_name = ty.map_or("void", |ty| vm.type_name(ty)).into();
        Self { name: name.into(), type_name, text: value.show(vm), children }
    }
}

impl Debugger {
    /// The variables of `container` whose positions are in `range`.
    pub fn variables(&self, container: &Container, range: Range<usize>) -> Result<Vec<Variable>> {
        let vm = self.vm();
        match container {
            Container::Locals(id) => self.with_frame(*id, |_, frame| {
                let describe = |local: &Local| {
                    Variable::new(vm, &local.name, Some(local.ty), &read_local(vm, frame, local))
                };
                let locals = locals_at(&frame.method.body, frame.pc);
                locals.iter().skip(range.start).take(range.len()).map(describe).collect()
            }),
            Container::Statics(class) => self.inspect(|| {
                let describe = |(field, cell): (&StaticField, &Slot)| {
                    // SAFETY: the cell is the field's, and the collector keeps it current.
                    let value = unsafe { Value::new(vm, field.ty, cell.load(Relaxed)) };
                    Variable::new(vm, &field.name, Some(field.ty), &value)
                };
                statics(vm, *class).skip(range.start).take(range.len()).map(describe).collect()
            }),
            Container::Fields(root) | Container::Elements(root) => self.inspect(|| {
                let describe = |member: Member| {
                    // SAFETY: the member is this object's.
                    let value = unsafe { member.read(vm, root.get()) };
                    Variable::new(vm, &member.name, Some(member.ty), &value)
                };
                members(vm, root.get(), range.start).take(range.len()).map(describe).collect()
            }),
        }
    }

    /// The call whose exit the [current](Self::current) thread has stopped at, or has just stepped
    /// out of.
    pub fn ended(&self) -> Option<Ended> {
        let (vm, it) = (self.vm(), self.ending.as_ref()?);
        let name = format!("{} {}", it.method, if it.threw { "threw" } else { "returned" });
        let value =
            || (it.threw || it.ty.is_some()).then(|| Variable::new(vm, &name, it.ty, &it.value));
        self.inspect(|| Ended { summary: it.show(vm), value: value() }).ok()
    }

    /// Gives a variable the value of `expression`, which is evaluated in its own frame if it is a
    /// local, and otherwise in `frame`. A local's frame is deoptimized.
    pub fn set_variable(
        &mut self,
        container: &Container,
        name: &str,
        expression: &str,
        frame: Option<FrameId>,
    ) -> Result<Variable> {
        let vm = &*self.machine.vm.clone();
        let missing = || Error::NoSuchVariable(name.into());
        let described = |ty, value: &Value| Variable::new(vm, name, Some(ty), value);
        match container {
            Container::Locals(_) if name == "this" => Err(Error::ReadOnly(name.into())),
            Container::Locals(id) => {
                let local = self.find_local(*id, name)?.ok_or_else(missing)?;
                let (value, _) = self.compute(Some(*id), expression, Some(local.ty))?;
                self.with_frame(*id, |held, frame| {
                    held.deoptimize(vm, frame.physical_depth());
                    // SAFETY: it has the local's type, and no compiled code runs the frame now.
                    unsafe { frame.set(local.reg, value.bits()) };
                    described(local.ty, &value)
                })
            }
            Container::Statics(class) => {
                let found = statics(vm, *class).find(|(field, _)| field.name == name);
                let (field, cell) = found.ok_or_else(missing)?;
                let (value, _) = self.compute(frame, expression, Some(field.ty))?;
                self.inspect(|| {
                    cell.store(value.bits(), Relaxed);
                    described(field.ty, &value)
                })
            }
            Container::Fields(root) | Container::Elements(root) => {
                let found = self.inspect(|| match container {
                    Container::Elements(_) => {
                        members(vm, root.get(), name.trim_matches(['[', ']']).parse().ok()?).next()
                    }
                    _ => members(vm, root.get(), 0).find(|member| member.name == name),
                })?;
                let member = found.ok_or_else(missing)?;
                if !member.is_writable {
                    return Err(Error::ReadOnly(name.into()));
                }
                let (value, _) = self.compute(frame, expression, Some(member.ty))?;
                self.inspect(|| {
                    // SAFETY: the member is this object's, and the value was checked against it.
                    unsafe { member.write(root.get(), &value) };
                    described(member.ty, &value)
                })
            }
        }
    }

    pub(super) fn find_local(&self, frame: FrameId, name: &str) -> Result<Option<Local>> {
        self.with_frame(frame, |_, frame| {
            locals_at(&frame.method.body, frame.pc).into_iter().find(|local| local.name == name)
        })
    }

    /// Runs `f`, which touches objects. A handshake with any thread keeps collections out.
    pub(super) fn inspect<R>(&self, f: impl FnOnce() -> R) -> Result<R> {
        self.suspension()?;
        let request = self.vm().world.request().label(LABEL);
        request.handshake(self.clerk, |_| f()).map_err(|_| Error::Exited)
    }
}

/// `local` is in scope at the frame's instruction.
pub(super) fn read_local(vm: &Vm, frame: Frame, local: &Local) -> Value {
    // SAFETY: under an observer, a variable is live and has its type throughout its range.
    unsafe { Value::new(vm, local.ty, frame.get(local.reg)) }
}

fn statics(vm: &Vm, class: ClassId) -> impl Iterator<Item = (&StaticField, &Slot)> {
    vm.program.statics.iter().zip(&vm.statics).filter(move |(field, _)| field.class == class)
}
