//! The library objects that the host makes and reads: strings, exceptions and the main thread.

use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU64};

use crate::bytecode::{ClassId, MethodId, Storage, Type};
use crate::runtime::heap::{Immortal, Ref, Room, array_size};
use crate::runtime::threads::{Fiber, FiberKind, Mutator};
use crate::runtime::{Classes, Fault, Frame, Method, Resource, Vm};

/// The most frames in a stack trace, as on HotSpot.
const LONGEST_TRACE: usize = 1024;

impl Vm {
    /// The UTF-16 units of `object`, if it is a string.
    pub fn string_units(&self, object: Ref) -> Option<Vec<u16>> {
        let chars = self.string_chars(object)?;
        // SAFETY: it is a `char[]`.
        Some(unsafe { chars.elements::<AtomicU16>() }.iter().map(|it| it.load(Relaxed)).collect())
    }

    /// The `char[]` of `object`, if it is a string.
    pub(super) fn string_chars(&self, object: Ref) -> Option<Ref> {
        let known = &self.classes.known;
        if object.class() != self.classes[known.string].word {
            return None;
        }
        // SAFETY: it is a `String`.
        unsafe { object.reference(known.string_value) }
    }

    /// The text of `object`, if it is a string.
    pub fn string_text(&self, object: Ref) -> Option<String> {
        self.string_units(object).map(|units| String::from_utf16_lossy(&units))
    }

    /// A thread's name. The caller is cooperative or inside a stop.
    pub fn thread_name(&self, fiber: &Fiber) -> String {
        // SAFETY: it is a `Thread`.
        let name = unsafe { fiber.object().reference(self.classes.known.thread_name) };
        name.and_then(|name| self.string_text(name)).unwrap_or_default()
    }

    /// `java.lang.Error: message`, found without running guest code, if `object` is an exception.
    pub fn describe_exception(&self, object: Ref) -> Option<String> {
        let (classes, known) = (&self.classes, &self.classes.known);
        if !classes.is_instance(object.class(), &classes[known.class("Throwable")]) {
            return None;
        }
        let name = classes.binary_name(classes.of(object.class()));
        // SAFETY: it is a `Throwable`.
        let message = unsafe { object.reference(known.throwable_message) };
        Some(match message.and_then(|message| self.string_text(message)) {
            Some(message) => format!("{name}: {message}"),
            None => name,
        })
    }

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

impl Classes {
    pub(super) fn trace_size(&self, trace: &[u64]) -> usize {
        array_size(Storage::Long, trace.len() as u32)
    }

    /// Takes [`Self::trace_size`] bytes.
    pub(super) fn make_trace(&self, room: &mut Room, trace: &[u64]) -> Ref {
        let array = room.array(&self[self.known.long_array], trace.len() as u32);
        // SAFETY: it is a `long[]`.
        let elements = unsafe { array.elements::<AtomicU64>() };
        elements.iter().zip(trace).for_each(|(element, &entry)| element.store(entry, Relaxed));
        array
    }

    fn exception_size(&self, class: ClassId, message: &[u16], trace: &[u64]) -> usize {
        self[class].size() + self.string_size(message.len()) + self.trace_size(trace)
    }

    fn make_exception(
        &self,
        room: &mut Room,
        class: ClassId,
        message: &[u16],
        trace: &[u64],
    ) -> Ref {
        let exception = room.object(&self[class]);
        // SAFETY: it is a `Throwable`, and these have its fields' types.
        unsafe {
            exception.set_reference(self.known.throwable_trace, self.make_trace(room, trace));
            if !message.is_empty() {
                exception.set_reference(self.known.throwable_message, room.string(message));
            }
        }
        exception
    }
}

fn utf16(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

impl Immortal {
    pub(in crate::runtime) fn out_of_memory(classes: &Classes) -> Self {
        let (class, message) =
            (classes.known.class("OutOfMemoryError"), utf16(Resource::Heap.message()));
        let size = classes.exception_size(class, &message, &[]);
        Self::new(classes, size, |room| classes.make_exception(room, class, &message, &[]))
    }
}

/// Each of these is a safepoint.
impl Mutator {
    pub(in crate::runtime) fn new_exception(
        &self,
        class: ClassId,
        message: Option<&str>,
    ) -> Result<Ref, Fault> {
        let classes = &self.vm().classes;
        let (message, trace) = (utf16(message.unwrap_or_default()), trace(self.stack().frames()));
        let mut room = self.reserve(classes.exception_size(class, &message, &trace))?;
        Ok(classes.make_exception(&mut room, class, &message, &trace))
    }

    pub(in crate::runtime) fn new_main_thread(&self) -> Result<Ref, Fault> {
        let classes = &self.vm().classes;
        let (known, name) = (&classes.known, utf16("main"));
        let class = &classes[known.class("Thread")];
        let mut room = self.reserve(class.size() + classes.string_size(name.len()))?;
        let thread = room.object(class);
        // SAFETY: it is a `Thread`, and these have its fields' types.
        unsafe {
            thread.set_reference(known.thread_name, room.string(&name));
            thread.store(known.thread_started as usize, Storage::Boolean, 1, Relaxed);
            thread.store(known.thread_alive as usize, Storage::Boolean, 1, Relaxed);
        }
        Ok(thread)
    }

    /// What [`Vm::thread_body`] takes: the program's arguments, or the `Thread`.
    pub fn thread_argument(&self) -> Result<Ref, Fault> {
        let (vm, fiber) = (self.vm(), self.fiber());
        let (FiberKind::Main, [Type::Object(class)]) =
            (fiber.kind, &vm.thread_body(&fiber).body.parameters[..])
        else {
            return Ok(fiber.object());
        };
        let texts: Vec<_> = vm.threads.arguments.wait().iter().map(|text| utf16(text)).collect();
        let strings: usize = texts.iter().map(|text| vm.classes.string_size(text.len())).sum();
        let mut room = self.reserve(array_size(Storage::Ref, texts.len() as u32) + strings)?;
        let array = room.array(&vm.classes[*class], texts.len() as u32);
        // SAFETY: it is a `String[]`.
        for (element, text) in unsafe { array.elements::<AtomicU64>() }.iter().zip(&texts) {
            element.store(room.string(text).bits(), Relaxed);
        }
        Ok(array)
    }
}
