//! Guest values that the debugger holds, and how they are shown.

use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;

use crate::bytecode::{Field, Origin, Type, format_double};
use crate::engine::Outcome;
use crate::runtime::heap::{Ref, Root};
use crate::runtime::{Class, Method, Vm};
use crate::tools::table::harmless;

/// The fields or elements that an object's one-line form shows.
const PREVIEW: usize = 10;

/// The characters shown of a string, and of one inside another object.
const LONGEST_TEXT: usize = 10_000;
const LONGEST_NESTED_TEXT: usize = 40;

/// It survives collections. Use an object only while cooperative, or inside a stop or a handshake.
#[derive(Clone)]
pub enum Value {
    Void,
    Boolean(bool),
    Char(u16),
    Int(i32),
    Long(i64),
    Double(f64),
    Null,
    Object(Root),
}

/// How a call ended.
pub struct Ending {
    /// `Class.method`.
    pub method: String,
    pub ty: Option<Type>,
    /// What it returned or threw.
    pub value: Value,
    pub threw: bool,
}

impl Ending {
    pub fn new(vm: &Vm, method: &Method, outcome: Outcome) -> Self {
        let (ty, threw) = (method.body.returns, matches!(outcome, Outcome::Threw(_)));
        let value = match outcome {
            // SAFETY: the bits are of that type, and are no reference but null.
            Outcome::Returned(bits) => {
                ty.map_or(Value::Void, |ty| unsafe { Value::new(vm, ty, bits) })
            }
            Outcome::ReturnedObject(root) | Outcome::Threw(root) => Value::Object(root),
        };
        Self { method: vm.method_name(method), ty, value, threw }
    }

    /// `Class.method returned 4`, on one line.
    pub fn show(&self, vm: &Vm) -> String {
        let how = match &self.value {
            Value::Void => "returned".into(),
            Value::Object(root) if self.threw => {
                format!(
                    "threw {}",
                    harmless(&vm.describe_exception(root.get()).unwrap_or_default())
                )
            }
            value => format!("returned {}", value.show(vm)),
        };
        format!("{} {how}", self.method)
    }
}

/// A field or an element.
pub struct Member {
    pub name: String,
    pub ty: Type,
    offset: usize,
    /// False for a field of the library's, on which the runtime may rely.
    pub is_writable: bool,
}

impl Value {
    /// # Safety
    ///
    /// `bits` is a value of type `ty`, read since the last safepoint.
    pub unsafe fn new(vm: &Vm, ty: Type, bits: u64) -> Self {
        match ty {
            Type::Boolean => Self::Boolean(bits as u32 != 0),
            Type::Char => Self::Char(bits as u16),
            Type::Int => Self::Int(bits as i32),
            Type::Long => Self::Long(bits as i64),
            Type::Double => Self::Double(f64::from_bits(bits)),
            // SAFETY: the caller's promise.
            Type::Object(_) => match unsafe { Ref::from_bits(bits) } {
                Some(object) => Self::Object(vm.heap.root(object)),
                None => Self::Null,
            },
        }
    }

    pub fn bits(&self) -> u64 {
        match *self {
            Self::Void | Self::Null => 0,
            Self::Boolean(value) => value.into(),
            Self::Char(value) => value.into(),
            Self::Int(value) => (value as u32).into(),
            Self::Long(value) => value as u64,
            Self::Double(value) => value.to_bits(),
            Self::Object(ref root) => root.get().bits(),
        }
    }

    /// One line, made without running guest code. It has no control characters.
    pub fn show(&self, vm: &Vm) -> String {
        let Self::Object(root) = self else { return self.show_briefly(vm) };
        let object = root.get();
        if let Some(units) = vm.string_units(object) {
            return quote(&units, '"', LONGEST_TEXT);
        }
        let is_array = class_of(vm, object).element().is_some();
        let show = |member: Member| {
            // SAFETY: the member is this object's.
            let value = unsafe { member.read(vm, object) }.show_briefly(vm);
            if is_array { value } else { format!("{}={value}", member.name) }
        };
        let mut parts: Vec<String> = members(vm, object, 0).take(PREVIEW).map(show).collect();
        parts.extend(members(vm, object, PREVIEW).next().map(|_| "...".into()));
        format!("{} {{{}}}", self.show_briefly(vm), parts.join(", "))
    }

    /// The same, but a string or a character is its own text.
    pub fn show_unquoted(&self, vm: &Vm) -> String {
        let units = match self {
            Self::Char(unit) => Some(vec![*unit]),
            Self::Object(root) => vm.string_units(root.get()),
            _ => None,
        };
        units.map_or_else(|| self.show(vm), |units| String::from_utf16_lossy(&units))
    }

    fn show_briefly(&self, vm: &Vm) -> String {
        let object = match *self {
            Self::Void => return "void".into(),
            Self::Null => return "null".into(),
            Self::Boolean(value) => return value.to_string(),
            Self::Char(value) => return quote(&[value], '\'', 1),
            Self::Int(value) => return value.to_string(),
            Self::Long(value) => return value.to_string(),
            Self::Double(value) => return format_double(value),
            Self::Object(ref root) => root.get(),
        };
        let name = &class_of(vm, object).declared.name;
        match (vm.string_units(object), array_length(vm, object)) {
            (Some(units), _) => quote(&units, '"', LONGEST_NESTED_TEXT),
            (None, Some(length)) => name.replacen("[]", &format!("[{length}]"), 1),
            (None, None) => name.clone(),
        }
    }
}

impl Member {
    /// # Safety
    ///
    /// `object` is the one that this came from.
    pub unsafe fn read(&self, vm: &Vm, object: Ref) -> Value {
        // SAFETY: `members` found a field or element of this type there.
        unsafe { Value::new(vm, self.ty, object.load(self.offset, self.ty.storage(), Relaxed)) }
    }

    /// # Safety
    ///
    /// `object` is the one that this came from, and `value` has the member's type.
    pub unsafe fn write(&self, object: Ref, value: &Value) {
        // SAFETY: the caller's promise.
        unsafe { object.store(self.offset, self.ty.storage(), value.bits(), Relaxed) }
    }
}

pub fn class_of(vm: &Vm, object: Ref) -> &Class {
    vm.classes.of(object.class())
}

pub fn array_length(vm: &Vm, object: Ref) -> Option<usize> {
    // SAFETY: it has elements, so it is an array.
    class_of(vm, object).element().map(|_| unsafe { object.length() } as usize)
}

/// An object's fields, inherited ones first, or an array's elements, from number `start` on.
pub fn members(vm: &Vm, object: Ref, start: usize) -> impl Iterator<Item = Member> {
    let class = class_of(vm, object);
    let elements = class.element_type().into_iter().flat_map(move |ty| {
        (start..array_length(vm, object).unwrap_or(0)).map(move |index| Member {
            name: format!("[{index}]"),
            ty,
            offset: Ref::element_offset(ty.storage(), index as u32),
            is_writable: true,
        })
    });
    let mut fields: Vec<Member> = Vec::new();
    let parent = |class: &&Class| Some(&vm.classes[class.declared.superclass?]);
    for owner in std::iter::successors(Some(class), parent) {
        for Field { name, ty, offset } in owner.declared.fields.iter().rev() {
            let is_hidden = fields.iter().any(|field| field.name == *name);
            fields.push(Member {
                name: if is_hidden {
                    format!("{}.{name}", owner.declared.name)
                } else {
                    name.clone()
                },
                ty: *ty,
                offset: *offset as usize,
                is_writable: owner.origin != Origin::Library,
            });
        }
    }
    fields.into_iter().rev().skip(start).chain(elements)
}

/// A Java literal of the first `longest` units.
fn quote(units: &[u16], mark: char, longest: usize) -> String {
    let mut text = String::from(mark);
    for decoded in char::decode_utf16(units.iter().copied().take(longest)) {
        let _ = match decoded {
            Ok(c @ ('\n' | '\r' | '\t' | '\\')) => write!(text, "{}", c.escape_default()),
            Ok(c) if c == mark => write!(text, "\\{c}"),
            Ok(c) if c.is_control() => write!(text, "\\u{:04x}", u32::from(c)),
            Ok(c) => text.write_char(c),
            Err(half) => write!(text, "\\u{:04x}", half.unpaired_surrogate()),
        };
    }
    text.push(mark);
    if units.len() > longest {
        text += "...";
    }
    text
}
