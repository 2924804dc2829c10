//! Turns a copy of a stack into addresses, by the unwind tables of the loaded files.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::{ptr, slice};

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _};

use crate::prologue::frame_size;
use crate::threads;

/// How every linker starts `.eh_frame_hdr`: version 1, and a 32-bit offset to `.eh_frame`.
const USUAL_INDEX: [u8; 2] = [1, 0x1b];

#[derive(Clone, Copy)]
pub struct Registers {
    pub pc: usize,
    pub sp: usize,
    /// The kernel does not give that of a sleeping thread.
    pub fp: Option<usize>,
}

pub struct Unwinder {
    tables: UnwinderX86_64<Vec<u8>>,
    cache: CacheX86_64,
    /// What [`frame_size`] has said of each address.
    sizes: HashMap<u64, Option<u64>>,
}

impl Unwinder {
    /// It copies the tables, so a library can be unloaded afterwards.
    pub fn new() -> Self {
        unsafe extern "C" fn add(
            file: *mut libc::dl_phdr_info,
            _: usize,
            to: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader keeps the file loaded during the call, and `to` is as below.
            unsafe { (*to.cast::<Vec<Module<Vec<u8>>>>()).extend(module(&*file)) };
            0
        }
        let (mut modules, mut tables) = (Vec::<Module<Vec<u8>>>::new(), UnwinderX86_64::new());
        // SAFETY: the callback takes that pointer.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut modules).cast()) };
        modules.into_iter().for_each(|module| tables.add_module(module));
        Self { tables, cache: CacheX86_64::new(), sizes: HashMap::new() }
    }

    /// An address in each frame, innermost first, and whether they reach the thread's start.
    /// `stack` was copied from the address `start`.
    pub fn unwind(&mut self, at: Registers, start: usize, stack: &[u8]) -> (Vec<usize>, bool) {
        let mut read = |address: u64| {
            let word =
                stack.get((address as usize).wrapping_sub(start)..).and_then(<[_]>::first_chunk);
            word.map(|&word| u64::from_ne_bytes(word)).ok_or(())
        };
        let fp = at.fp.unwrap_or(0) as u64;
        let mut registers = UnwindRegsX86_64::new(at.pc as u64, at.sp as u64, fp);
        let mut frame = Some(FrameAddress::from_instruction_pointer(at.pc as u64));
        let mut addresses = Vec::new();
        // A frame takes at least a word, so more than this many would be a loop.
        while let Some(here) = frame.filter(|_| addresses.len() <= stack.len() / 8) {
            let address = here.address_for_lookup();
            addresses.push(address as usize);
            if at.fp.is_none() && registers.bp() == 0 {
                let size = self.sizes.entry(address).or_insert_with(|| frame_size(address));
                registers.set_bp(size.map_or(0, |size| registers.sp() + size));
            }
            let caller = self.tables.unwind_frame(here, &mut registers, &mut self.cache, &mut read);
            frame = caller.ok().flatten().and_then(FrameAddress::from_return_address);
        }
        // A walk that has gone astray can end just as a whole one does, but not in the same place.
        let is_whole = addresses.last().is_some_and(|it| threads::lock().starts.contains(it));
        (addresses, is_whole)
    }
}

/// # Safety
///
/// The file must be loaded.
unsafe fn module(file: &libc::dl_phdr_info) -> Option<Module<Vec<u8>>> {
    // SAFETY: the caller's promise.
    let headers = unsafe { slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()) };
    let segments = |kind| {
        let of_kind = headers.iter().filter(move |it| it.p_type == kind);
        of_kind.map(|it| it.p_vaddr..it.p_vaddr + it.p_memsz)
    };
    let base = file.dlpi_addr;
    let copy = |range: &Range<u64>| {
        let start = ptr::with_exposed_provenance((base + range.start) as usize);
        // SAFETY: each range that this is given lies in a loaded segment.
        unsafe { slice::from_raw_parts::<u8>(start, (range.end - range.start) as usize) }.to_vec()
    };
    let index_range = segments(libc::PT_GNU_EH_FRAME).next()?;
    let index = copy(&index_range);
    let offset = i32::from_ne_bytes(*index.strip_prefix(&USUAL_INDEX)?.get(2..)?.first_chunk()?);
    // Nothing says where the table ends, but it is no later than its segment does.
    let start = (index_range.start + 4).checked_add_signed(offset.into())?;
    let table_range = start..segments(libc::PT_LOAD).find(|it| it.contains(&start))?.end;
    let sections = ExplicitModuleSectionInfo {
        eh_frame: Some(copy(&table_range)),
        eh_frame_svma: Some(table_range),
        eh_frame_hdr: Some(index),
        eh_frame_hdr_svma: Some(index_range),
        ..Default::default()
    };
    let (first, last) = (segments(libc::PT_LOAD).next()?, segments(libc::PT_LOAD).next_back()?);
    Some(Module::new(String::new(), base + first.start..base + last.end, base, sections))
}
