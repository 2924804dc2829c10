//! Prints the native stack of a thread that a stop is waiting for. For Linux, on x86-64.

use std::sync::{OnceLock, mpsc};
use std::{ffi::c_void, fs, hint, thread, time::Duration};

use findshlibs::{SharedLibrary, TargetSharedLibrary};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, Module, Unwinder};
use object::{Object, ObjectSection};
use suspend_point::{Late, World, freeze};

/// A runtime keeps one of these for each thread, by its id.
static TARGET: OnceLock<freeze::Target> = OnceLock::new();
static IS_EXPLAINED: OnceLock<()> = OnceLock::new();

fn unwind_tables(library: &TargetSharedLibrary) -> Option<Module<Vec<u8>>> {
    let bytes = fs::read(library.name()).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let section = file.section_by_name(".eh_frame")?;
    let tables = ExplicitModuleSectionInfo {
        eh_frame: Some(section.data().ok()?.to_vec()),
        eh_frame_svma: Some(section.address()..section.address() + section.size()),
        ..Default::default()
    };
    let (start, base) = (library.actual_load_addr().0 as u64, library.virtual_memory_bias().0);
    Some(Module::new(String::new(), start..start + library.len() as u64, base as u64, tables))
}

fn print_stack(target: &freeze::Target) {
    let (mut unwinder, mut buffer) = (UnwinderX86_64::new(), Vec::with_capacity(1 << 20));
    let mut add = |tables| unwinder.add_module(tables);
    TargetSharedLibrary::each(|library| _ = unwind_tables(library).map(&mut add));

    // SAFETY: until the thaw we only copy, into memory that we already have.
    let frozen = unsafe { target.freeze(Duration::from_secs(60)) }.expect("the thread lives");
    let [pc, sp, fp] = [frozen.pc(), frozen.sp(), frozen.fp()].map(|it| it as u64);
    let start = frozen.live_stack().unwrap_or_default().start;
    let stack = frozen.copy_stack(buffer.spare_capacity_mut());
    drop(frozen);

    let word = |at: u64| stack.get((at as usize).checked_sub(start)?..)?.first_chunk().copied();
    let mut read = |at| word(at).map(u64::from_ne_bytes).ok_or(());
    let (registers, mut cache) = (UnwindRegsX86_64::new(pc, sp, fp), CacheX86_64::new());
    let mut frames = unwinder.iter_frames(pc, registers, &mut cache, &mut read);
    while let Ok(Some(frame)) = frames.next() {
        // `resolve` takes a return address, and looks just before it.
        backtrace::resolve((frame.address_for_lookup() + 1) as *mut c_void, |symbol| {
            symbol.name().inspect(|name| println!("    {name:#}:{}", symbol.lineno().unwrap_or(0)));
        });
    }
}

fn explain(mut late: Late<'_>) {
    let Some(thread) = late.next() else { return };
    println!("{} is {:?} late, in", thread.name(), late.waited());
    print_stack(TARGET.wait());
    IS_EXPLAINED.get_or_init(|| {});
}

/// Stands for a long loop that nobody thought to put a poll in.
fn copy_without_polling(begun: mpsc::Sender<()>) {
    drop(begun);
    while IS_EXPLAINED.get().is_none() {
        hint::black_box(vec![1_u8; 1 << 16]);
    }
}

fn main() {
    let world = World::builder().on_late(Duration::from_millis(20), explain).build();
    let (begun, beginning) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| {
            let registration = freeze::register_thread().expect("a signal is free");
            TARGET.get_or_init(|| registration.target());
            world.run("copier", (), |_| copy_without_polling(begun));
        });
        beginning.recv().ok();
        world.stop(|all| println!("the stop began after {:?}", all.report().time_to_safepoint));
    });
}
