//! The library objects that the host makes and reads: strings, exceptions and the main thread.

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};

use crate::bytecode::{ClassId, MethodId, Storage, Type};
use crate::runtime::heap::{Access, Field, Object, Room, Value, View, array_size};
use crate::runtime::threads::{Fiber, FiberKind};
use crate::runtime::{Classes, Fault, Frame, Method, Vm};

/// The most frames in a stack trace, as on HotSpot.
const LONGEST_TRACE: usize = 1024;

/// The most UTF-16 units that the host copies for a name or a message. It may do so when memory has run
/// out, or inside a stop.
const LONGEST_TEXT: usize = 1 << 16;

impl<'gc> Object<'gc> {
    /// The UTF-16 units, if it is a string.
    pub fn string_chars(self) -> Option<&'gc [AtomicU16]> {
        self.follow(self.view().vm().classes.known.string_value)?.chars()
    }

    /// A copy of them.
    pub fn string_units(self) -> Option<Vec<u16>> {
        Some(self.string_chars()?.iter().map(|unit| unit.load(Relaxed)).collect())
    }

    /// The text, if it is a string, for a message. A very long one is cut.
    pub fn text(self) -> Option<String> {
        let units = self.string_chars()?.iter().take(LONGEST_TEXT).map(|unit| unit.load(Relaxed));
        Some(String::from_utf16_lossy(&Vec::from_iter(units)))
    }

    /// `java.lang.Error: message`, found without running guest code, if it is an exception.
    pub fn describe_exception(self) -> Option<String> {
        let classes = &self.view().vm().classes;
        let message = self.field(classes.known.throwable_message)?.get().object();
        let name = classes.binary_name(self.class());
        Some(match message.and_then(Self::text) {
            Some(message) => format!("{name}: {message}"),
            None => name,
        })
    }

    fn follow(self, field: Field) -> Option<Self> {
        self.field(field)?.get().object()
    }

    #[inline]
    fn initialize(self, field: Field, value: impl Into<Value<'gc>>) {
        self.field(field).expect("the object is of the field's class").set(value);
    }
}

impl Fiber {
    /// Empty once it has ended.
    pub fn name(&self, view: View) -> String {
        let name = self.thread(view).and_then(|it| it.follow(view.vm().classes.known.thread_name));
        name.and_then(Object::text).unwrap_or_default()
    }
}

impl Vm {
    /// The method that a thread's stack begins with.
    pub fn thread_body(&self, fiber: &Fiber) -> &Method {
        let is_main = fiber.kind == FiberKind::Main;
        self.method(if is_main { self.program.entry } else { self.classes.known.run_thread })
    }

    /// What runs after the body: it takes the `Thread`, what the body threw, and whether it is main.
    pub fn thread_epilogue(&self) -> &Method {
        self.method(self.classes.known.finish_thread)
    }

    /// One "at" line for each frame of a trace.
    pub(super) fn format_trace(&self, trace: &[AtomicU64]) -> String {
        trace.iter().map(|entry| entry.load(Relaxed)).fold(String::new(), |mut text, entry| {
            let (method, line) = (self.method(MethodId((entry >> 32) as u32)), entry as u32);
            let class = self.classes.binary_name(&self.classes[method.body.class]);
            let path = Path::new(&self.source_of(method).name);
            let file = path.file_name().unwrap_or(path.as_os_str()).display();
            let _ = writeln!(text, "\tat {class}.{}({file}:{line})", method.body.name);
            text
        })
    }
}

/// Each frame that people should see, as its method's id and its line.
pub(super) fn trace<'a>(frames: impl Iterator<Item = Frame<'a>>) -> Vec<u64> {
    let visible = frames.filter(|frame| !frame.method.is_hidden && frame.line() != 0);
    let entry = |frame: Frame| Some(u64::from(frame.method.id?.0) << 32 | u64::from(frame.line()));
    visible.filter_map(entry).take(LONGEST_TRACE).collect()
}

pub(super) fn trace_size(trace: &[u64]) -> usize {
    array_size(Storage::Long, trace.len() as u32)
}

impl Classes {
    pub(in crate::runtime) fn exception_size(
        &self,
        class: ClassId,
        message: &[u16],
        trace: &[u64],
    ) -> usize {
        self[class].size() + self.string_size(message.len()) + trace_size(trace)
    }
}

impl<'gc> Room<'gc> {
    /// Takes [`Classes::string_size`] bytes.
    pub(in crate::runtime) fn string(&mut self, text: &[u16]) -> Object<'gc> {
        let known = &self.view().vm().classes.known;
        let (chars, string) =
            (self.array(known.char_array, text.len() as u32), self.object(known.string));
        let elements = chars.chars().unwrap_or_default().iter();
        elements.zip(text).for_each(|(element, &unit)| element.store(unit, Relaxed));
        string.initialize(known.string_value, chars);
        string
    }

    /// Takes [`trace_size`] bytes.
    pub(super) fn trace(&mut self, trace: &[u64]) -> Object<'gc> {
        let array = self.array(self.view().vm().classes.known.long_array, trace.len() as u32);
        let elements = array.words().unwrap_or_default().iter();
        elements.zip(trace).for_each(|(element, &entry)| element.store(entry, Relaxed));
        array
    }

    /// Takes [`Classes::exception_size`] bytes.
    pub(in crate::runtime) fn exception(
        &mut self,
        class: ClassId,
        message: &[u16],
        trace: &[u64],
    ) -> Object<'gc> {
        let (known, exception) = (&self.view().vm().classes.known, self.object(class));
        exception.initialize(known.throwable_trace, self.trace(trace));
        if !message.is_empty() {
            exception.initialize(known.throwable_message, self.string(message));
        }
        exception
    }
}

fn utf16(text: &str) -> Vec<u16> {
    let mut units = Vec::with_capacity(text.len());
    units.extend(text.encode_utf16());
    units
}

impl Access<'_> {
    pub fn new_string(&mut self, text: &str) -> Result<Object<'_>, Fault> {
        let text = utf16(text);
        Ok(self.reserve(self.vm().classes.string_size(text.len()))?.string(&text))
    }

    pub(in crate::runtime) fn new_exception(
        &mut self,
        class: ClassId,
        message: Option<&str>,
    ) -> Result<Object<'_>, Fault> {
        let message = utf16(message.unwrap_or_default());
        let trace = trace(self.me.stack().frames());
        let size = self.vm().classes.exception_size(class, &message, &trace);
        Ok(self.reserve(size)?.exception(class, &message, &trace))
    }

    pub(in crate::runtime) fn new_main_thread(&mut self) -> Result<Object<'_>, Fault> {
        let classes = &self.vm().classes;
        let (known, name) = (&classes.known, utf16("main"));
        let class = known.class("Thread");
        let mut room = self.reserve(classes[class].size() + classes.string_size(name.len()))?;
        let thread = room.object(class);
        thread.initialize(known.thread_name, room.string(&name));
        thread.initialize(known.thread_started, Value::Boolean(true));
        thread.initialize(known.thread_alive, Value::Boolean(true));
        Ok(thread)
    }

    /// What [`Vm::thread_body`] takes: the program's arguments, or the `Thread`.
    pub fn thread_argument(&mut self) -> Result<Object<'_>, Fault> {
        let (vm, fiber) = (self.vm(), self.me.fiber());
        let (FiberKind::Main, &[Type::Object(class)]) =
            (fiber.kind, &vm.thread_body(&fiber).body.parameters[..])
        else {
            return fiber.thread(self.view()).ok_or(Fault::NullPointer);
        };
        let texts: Vec<_> = vm.threads.arguments.wait().iter().map(|text| utf16(text)).collect();
        let strings: usize = texts.iter().map(|text| vm.classes.string_size(text.len())).sum();
        let mut room = self.reserve(array_size(Storage::Ref, texts.len() as u32) + strings)?;
        let array = room.array(class, texts.len() as u32);
        for (element, text) in (0..).map_while(|index| array.element(index)).zip(&texts) {
            element.set(room.string(text));
        }
        Ok(array)
    }
}
