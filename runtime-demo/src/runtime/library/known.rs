//! The library's classes, fields and methods that the runtime uses.

use rustc_hash::FxHashMap;

use crate::bytecode::{ClassId, ClassKind, MethodId, Origin, Program, Type};
use crate::runtime::heap::Field;

pub struct Known {
    by_name: FxHashMap<String, ClassId>,
    pub string: ClassId,
    pub char_array: ClassId,
    pub long_array: ClassId,
    pub string_value: Field,
    pub throwable_message: Field,
    pub throwable_trace: Field,
    pub thread_name: Field,
    pub thread_started: Field,
    pub thread_alive: Field,
    pub run_thread: MethodId,
    pub finish_thread: MethodId,
}

impl Known {
    /// # Panics
    ///
    /// If the library lacks one, which is a bug in it.
    pub fn find(program: &Program) -> Self {
        let classes = || (0..).map(ClassId).zip(&program.classes);
        let by_name: FxHashMap<String, ClassId> = classes()
            .filter(|(_, class)| program.sources[class.source.index()].origin == Origin::Library)
            .map(|(id, class)| (class.name.clone(), id))
            .collect();
        let array = |element: Type| {
            let found = classes().find(|(_, class)| class.kind == ClassKind::Array(element));
            found.expect("the library uses this array").0
        };
        let field = |class: &str, name: &str| {
            let class = by_name[class];
            Field::named(class, &program.classes[class.index()], name).expect("a library field")
        };
        let method = |name: &str| {
            let mut methods = program.methods.iter();
            let index = methods.position(|it| it.class == by_name["Vm"] && it.name == name);
            MethodId(index.expect("a method of the library") as u32)
        };
        Self {
            string: by_name["String"],
            char_array: array(Type::Char),
            long_array: array(Type::Long),
            string_value: field("String", "value"),
            throwable_message: field("Throwable", "message"),
            throwable_trace: field("Throwable", "trace"),
            thread_name: field("Thread", "name"),
            thread_started: field("Thread", "started"),
            thread_alive: field("Thread", "alive"),
            run_thread: method("runThread"),
            finish_thread: method("finishThread"),
            by_name,
        }
    }

    pub fn class(&self, name: &str) -> ClassId {
        self.by_name[name]
    }
}
