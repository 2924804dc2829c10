//! How guest values are shown.

use std::fmt::Write;

use crate::bytecode::{MethodId, Origin, format_double};
use crate::engine::Outcome;
use crate::runtime::heap::{Object, Place, Value, View};
use crate::tools::table::harmless;

/// The fields or elements that an object's one-line form shows.
const PREVIEW: usize = 10;

/// The characters shown of a string, and of one inside another object.
const LONGEST_TEXT: usize = 10_000;
const LONGEST_NESTED_TEXT: usize = 40;

/// How a call ended.
pub struct Ending {
    pub method: MethodId,
    pub outcome: Outcome,
}

impl Ending {
    /// `Class.method returned`, or `Class.method threw`.
    pub fn heading(&self, view: View) -> String {
        let verb = if matches!(self.outcome, Outcome::Threw(_)) { "threw" } else { "returned" };
        format!("{} {verb}", view.vm().method_name(view.vm().method(self.method)))
    }

    /// What it returned or threw, unless that is nothing.
    pub fn value<'gc>(&self, view: View<'gc>) -> Option<Value<'gc>> {
        match &self.outcome {
            Outcome::Returned(value) => value.as_ref().map(|value| value.read(view)),
            Outcome::Threw(exception) => Some(exception.read(view).into()),
        }
    }

    /// The heading and that, on one line.
    pub fn show(&self, view: View) -> String {
        let what = match &self.outcome {
            Outcome::Returned(_) => self.value(view).map(show),
            Outcome::Threw(it) => it.read(view).describe_exception().map(|text| harmless(&text)),
        };
        what.iter().fold(self.heading(view), |heading, what| format!("{heading} {what}"))
    }
}

/// A field or an element.
pub struct Member<'gc> {
    pub name: String,
    pub place: Place<'gc>,
    /// False for a field of the library's, on which the runtime may rely.
    pub is_writable: bool,
}

/// One line, made without running guest code. It has no control characters.
pub fn show(value: Value) -> String {
    let Some(object) = value.object() else { return show_briefly(value) };
    if let Some(units) = object.string_units() {
        return quote(&units, '"', LONGEST_TEXT);
    }
    let show = |member: Member| {
        let value = show_briefly(member.place.get());
        if object.length().is_some() { value } else { format!("{}={value}", member.name) }
    };
    let mut parts: Vec<String> = members(object, 0).take(PREVIEW).map(show).collect();
    parts.extend(members(object, PREVIEW).next().map(|_| "...".into()));
    format!("{} {{{}}}", show_briefly(value), parts.join(", "))
}

/// The same, but a string or a character is its own text.
pub fn show_unquoted(value: Value) -> String {
    match value {
        Value::Char(unit) => String::from_utf16_lossy(&[unit]),
        _ => value.object().and_then(Object::text).unwrap_or_else(|| show(value)),
    }
}

fn show_briefly(value: Value) -> String {
    let object = match value {
        Value::Boolean(value) => return value.to_string(),
        Value::Char(value) => return quote(&[value], '\'', 1),
        Value::Int(value) => return value.to_string(),
        Value::Long(value) => return value.to_string(),
        Value::Double(value) => return format_double(value),
        Value::Object(None) => return "null".into(),
        Value::Object(Some(object)) => object,
    };
    let name = &object.class().declared.name;
    match (object.string_units(), object.length()) {
        (Some(units), _) => quote(&units, '"', LONGEST_NESTED_TEXT),
        (None, Some(length)) => name.replacen("[]", &format!("[{length}]"), 1),
        (None, None) => name.clone(),
    }
}

/// An object's fields, inherited ones first, or an array's elements, from number `start` on.
pub fn members<'gc>(object: Object<'gc>, start: usize) -> impl Iterator<Item = Member<'gc>> {
    let elements = (start..object.length().unwrap_or(0)).filter_map(move |index| {
        Some(Member {
            name: format!("[{index}]"),
            place: object.element(index)?,
            is_writable: true,
        })
    });
    let mut fields: Vec<Member> = Vec::new();
    for (owner, name, place) in object.fields() {
        let is_hidden = fields.iter().any(|field| field.name == name);
        let name = if is_hidden { format!("{}.{name}", owner.declared.name) } else { name.into() };
        fields.push(Member { name, place, is_writable: owner.origin != Origin::Library });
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
