//! Drives Cranelift.

use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{
    JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule, SystemMemoryProvider,
};
use cranelift_module::{Linkage, Module, ModuleError, default_libcall_names};
use parking_lot::Mutex;

use super::budget::Budget;
use super::oracle::ask;
use super::{Code, Oracle, Question, Target, emit, locations};
use crate::runtime::CodeId;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the method is too large to compile")]
    TooLarge,
    #[error("no answer to the question {0:?}")]
    Unanswered(Question),
    #[error("Cranelift does not support this machine: {0}")]
    Unsupported(String),
    #[error("Cranelift failed: {0:?}")]
    Backend(#[from] Box<ModuleError>),
}

/// What the emitter is to do.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub optimize: bool,
    pub without: Option<Feature>,
}

/// Something that compiled code can go without, to measure what it costs or gains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Feature {
    /// A thread in such code can hold up a stop for ever
    Polls,
    /// Guarded devirtualization
    Guards,
}

pub struct Compiler {
    isa: OwnedTargetIsa,
    context: cranelift_codegen::Context,
    settings: Settings,
}

impl Compiler {
    pub fn new(optimize: bool) -> Result<Self, Error> {
        let mut flags = settings::builder();
        for (name, value) in [
            // `locations::optimize` runs the optimizer.
            ("opt_level", "none"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("enable_pinned_reg", "true"),
            // The sampler walks them.
            ("preserve_frame_pointers", "true"),
            ("unwind_info", "false"),
        ] {
            flags.set(name, value).expect("a setting of Cranelift's");
        }
        let mut isa = cranelift_native::builder().map_err(|why| Error::Unsupported(why.into()))?;
        if cfg!(target_arch = "aarch64") {
            isa.set("sign_return_address", "false").expect("a setting of Cranelift's");
        }
        let isa = isa.finish(settings::Flags::new(flags));
        let isa = isa.map_err(|why| Error::Unsupported(why.to_string()))?;
        let settings = Settings { optimize, without: None };
        Ok(Self { isa, context: cranelift_codegen::Context::new(), settings })
    }

    pub fn without(mut self, feature: Option<Feature>) -> Self {
        self.settings.without = feature;
        self
    }

    pub fn compile(
        &mut self,
        oracle: &mut dyn Oracle,
        target: Target,
        id: CodeId,
    ) -> Result<Code, Error> {
        let context = &mut self.context;
        context.clear();
        context.func.signature.call_conv = self.isa.default_call_conv();
        let mut budget = Budget::default();
        let metadata =
            emit::function(&mut context.func, oracle, &mut budget, target, id, self.settings)?;
        if self.settings.optimize {
            let optimized = locations::optimize(context, &*self.isa, &mut budget);
            optimized.map_err(|why| Box::new(why.into()))?;
        }
        budget.lower(&context.func)?;

        // Under `perf`, Cranelift writes this name to a map file.
        let name = ask!(oracle, Question::Method(target.method) => Method).body.name.clone();
        // A module of its own, since a module's memory is freed all at once.
        let mut builder = JITBuilder::with_isa(self.isa.clone(), default_libcall_names());
        builder.memory_provider(Box::new(staggered_memory(id)?));
        let mut module = JITModule::new(builder);
        let function = module
            .declare_function(&name, Linkage::Local, &context.func.signature)
            .map_err(Box::new)?;
        let defined = module.define_function(function, context).map_err(Box::new);
        debug_assert!(defined.is_ok(), "{defined:?} in {}", context.func.display());
        defined?;
        module.finalize_definitions().map_err(Box::new)?;
        let start = module.get_finalized_function(function).expose_provenance();

        // An instruction with no location, such as a register move, goes with the one before it.
        let buffer = &context.compiled_code().expect("it has just been compiled").buffer;
        let located = buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default());
        let mut place_changes = vec![(0, 0)];
        place_changes.extend(located.map(|range| (range.start, range.loc.bits())));
        place_changes.dedup_by_key(|&mut (_, place)| place);
        let addresses = start..start + buffer.total_size() as usize;
        Ok(Code {
            id,
            target,
            metadata,
            addresses,
            place_changes,
            memory: Mutex::new(Some(module)),
        })
    }
}

/// Memory in which a small method starts at a cache line of its own. If each started its page, they
/// would all compete for one set of the processor's caches of instructions and branches.
fn staggered_memory(id: CodeId) -> Result<SystemMemoryProvider, Box<ModuleError>> {
    const LINE: usize = 64;
    const LINES: usize = 47;
    let mut memory = SystemMemoryProvider::new();
    let skipped = (1 + id.0 as usize * 5 % LINES) * LINE;
    let allocated = memory.allocate(skipped, 1, JITMemoryKind::Executable);
    allocated.map(|_| memory).map_err(|err| Box::new(ModuleError::Allocation { err }))
}
