//! Listing and changing variables: locals, statics, fields and elements.

use std::ops::Range;

use super::stacks::locals_at;
use super::value::{Member, members, show};
use super::{Debugger, Error, FrameId, LABEL, Result, statics};
use crate::bytecode::{ClassId, Local, Type};
use crate::runtime::heap::{Root, Value, View};

/// Something that has variables in it.
#[derive(Clone)]
pub enum Container {
    Locals(FrameId),
    /// All that the class's code can name.
    Statics(ClassId),
    /// These keep the object or the array alive. An object's static fields come after its own.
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
    /// `ty` is its declared type. Both are `None` for the result of a `void` call.
    pub(super) fn new(view: View, name: &str, ty: Option<Type>, value: Option<Value>) -> Self {
        let (mut ty, mut children) = (ty, None);
        if let Some(object) = value.and_then(Value::object) {
            ty = Some(Type::Object(object.class().id));
            let length = object.length();
            let fields = || object.fields().count() + statics::of_object(view, object).len();
            let count = length.unwrap_or_else(fields);
            let container = if length.is_some() { Container::Elements } else { Container::Fields };
            let is_leaf = count == 0 || object.string_chars().is_some();
            children = (!is_leaf).then(|| Children { container: container(object.root()), count });
        }
        let type_name = ty.map_or("void", |ty| view.vm().type_name(ty)).into();
        Self { name: name.into(), type_name, text: value.map_or("void".into(), show), children }
    }

    fn of(view: View, Member { name, place, .. }: Member) -> Self {
        Self::new(view, &name, Some(place.ty()), Some(place.get()))
    }
}

impl Container {
    /// Its variables from number `start` on, unless they are in a frame.
    fn members<'gc>(&self, view: View<'gc>, start: usize) -> impl Iterator<Item = Member<'gc>> {
        let (named, array) = match self {
            Self::Locals(_) => (Vec::new(), None),
            Self::Statics(class) => (statics::in_scope(view, *class), None),
            Self::Fields(root) => {
                let object = root.read(view);
                (members(object, 0).chain(statics::of_object(view, object)).collect(), None)
            }
            Self::Elements(root) => (Vec::new(), Some(root.read(view))),
        };
        named
            .into_iter()
            .skip(start)
            .chain(array.into_iter().flat_map(move |it| members(it, start)))
    }

    fn member<'gc>(&self, view: View<'gc>, name: &str) -> Result<Member<'gc>> {
        let found = match self {
            Self::Elements(_) => {
                let index = name.trim_matches(['[', ']']).parse().ok();
                index.and_then(|index| self.members(view, index).next())
            }
            _ => self.members(view, 0).find(|member| member.name == name),
        };
        found.ok_or_else(|| Error::NoSuchVariable(name.into()))
    }
}

impl Debugger {
    /// The variables of `container` whose positions are in `range`.
    pub fn variables(&self, container: &Container, range: Range<usize>) -> Result<Vec<Variable>> {
        let &Container::Locals(id) = container else {
            return self.inspect(|view| {
                let members = container.members(view, range.start).take(range.len());
                members.map(|member| Variable::of(view, member)).collect()
            });
        };
        self.with_frame(id, |held, frame| {
            let describe = |it: &Local| {
                Variable::new(held.view, &it.name, Some(it.ty), Some(frame.variable(held.view, it)))
            };
            let locals = locals_at(&frame.method.body, frame.pc);
            locals.iter().skip(range.start).take(range.len()).map(describe).collect()
        })
    }

    /// The call whose exit the [current](Self::current) thread has stopped at, or has just stepped
    /// out of.
    pub fn ended(&self) -> Option<Ended> {
        let it = self.ending.as_ref()?;
        let ty = self.vm().method(it.method).body.returns;
        let ended = self.inspect(|view| {
            let describe = |value| Variable::new(view, &it.heading(view), ty, Some(value));
            Ended { summary: it.show(view), value: it.value(view).map(describe) }
        });
        ended.ok()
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
        if let Container::Locals(id) = *container {
            return self.set_local(id, name, expression);
        }
        let ty = self.inspect(|view| {
            let Member { place, is_writable, .. } = container.member(view, name)?;
            is_writable.then_some(place.ty()).ok_or_else(|| Error::ReadOnly(name.into()))
        })??;
        let value = self.compute_as(frame, expression, ty)?;
        self.inspect(|view| {
            let (place, value) = (container.member(view, name)?.place, value.read(view));
            place.set(value);
            Ok(Variable::new(view, name, Some(ty), Some(value)))
        })?
    }

    fn set_local(&mut self, id: FrameId, name: &str, expression: &str) -> Result<Variable> {
        if name == "this" {
            return Err(Error::ReadOnly(name.into()));
        }
        let local = self.find_local(id, name)?.ok_or_else(|| Error::NoSuchVariable(name.into()))?;
        let value = self.compute_as(Some(id), expression, local.ty)?;
        self.with_frame(id, |held, frame| {
            let value = value.read(held.view);
            assert!(value.fits(held.view.vm(), local.ty), "the expression was checked");
            held.deoptimize(frame.physical_depth());
            // SAFETY: it has the local's type, and no compiled code runs the frame now.
            unsafe { frame.set(local.reg, value.bits()) };
            Variable::new(held.view, name, Some(local.ty), Some(value))
        })
    }

    pub(super) fn find_local(&self, frame: FrameId, name: &str) -> Result<Option<Local>> {
        self.with_frame(frame, |_, frame| {
            locals_at(&frame.method.body, frame.pc).into_iter().find(|local| local.name == name)
        })
    }

    /// Looks at the heap. A handshake with any thread keeps collections out.
    pub(super) fn inspect<R>(&self, f: impl FnOnce(View) -> R) -> Result<R> {
        self.suspension()?;
        self.vm().inspect_thread(LABEL, self.clerk, |view, _| f(view)).ok_or(Error::Exited)
    }
}
