//! Thread-local bump allocation.
//!
//! Each object is cleared as it is made. Clearing a whole buffer first would wait for memory with
//! nothing else to do.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU16, fence};

use super::{ARRAY_LENGTH, CLASS_WORD, Ref, array_size};
use crate::bytecode::Storage;
use crate::runtime::threads::Mutator;
use crate::runtime::{Class, ClassWord, Classes, Fault, Resource};

/// What a thread takes from the heap at a time.
const BUFFER: usize = 32 << 10;

/// Memory to make objects in. Several can be made with no safepoint between them.
pub struct Room<'a> {
    classes: &'a Classes,
    free: Range<usize>,
}

impl<'a> Room<'a> {
    /// # Safety
    ///
    /// The memory is aligned to 8, and is the caller's to give away.
    pub(super) unsafe fn new(classes: &'a Classes, start: usize, size: usize) -> Self {
        Self { classes, free: start..start + size }
    }

    #[inline]
    fn take(&mut self, class: ClassWord, size: usize) -> Ref {
        assert!(size <= self.free.len(), "too little room was reserved");
        let start = std::ptr::with_exposed_provenance_mut::<u64>(self.free.start);
        self.free.start += size;
        // SAFETY: the memory is ours, and zero is a value of every field's type.
        unsafe {
            start.write_bytes(0, size / 8);
            start.byte_add(CLASS_WORD as usize).cast::<u32>().write(class.0);
            Ref::from_bits(start.addr() as u64).unwrap_unchecked()
        }
    }

    #[inline]
    pub fn object(&mut self, class: &Class) -> Ref {
        self.take(class.word, class.size())
    }

    #[inline]
    pub fn array(&mut self, class: &Class, length: u32) -> Ref {
        let element = class.element().expect("an array class");
        let array = self.take(class.word, array_size(element, length));
        // SAFETY: it is an array.
        unsafe { array.store(ARRAY_LENGTH as usize, Storage::Int, length.into(), Relaxed) };
        array
    }

    /// Takes [`Classes::string_size`] bytes.
    pub fn string(&mut self, text: &[u16]) -> Ref {
        let known = &self.classes.known;
        let chars = self.array(&self.classes[known.char_array], text.len() as u32);
        let string = self.object(&self.classes[known.string]);
        // SAFETY: they are a `char[]` and a `String`.
        unsafe {
            let elements = chars.elements::<AtomicU16>().iter();
            elements.zip(text).for_each(|(element, &unit)| element.store(unit, Relaxed));
            string.set_reference(known.string_value, chars);
        }
        string
    }
}

impl Drop for Room<'_> {
    #[inline]
    fn drop(&mut self) {
        // A guest may publish an object through a race. This pairs with the address dependency
        // of whoever then reads its header, and is free on x86-64.
        fence(Release);
    }
}

impl Mutator {
    /// Room from the thread's buffer, if it has that much. Not a safepoint.
    #[inline]
    pub fn try_reserve(&self, size: usize) -> Option<Room<'_>> {
        let context = self.context();
        let start = context.buffer_top.load(Relaxed);
        if size > context.buffer_end.load(Relaxed) - start {
            return None;
        }
        context.buffer_top.store(start + size, Relaxed);
        // SAFETY: the buffer belongs to this thread.
        Some(unsafe { Room::new(&self.vm().classes, start, size) })
    }

    /// Room for `size` bytes, a multiple of 8. A safepoint.
    pub fn reserve(&self, size: usize) -> Result<Room<'_>, Fault> {
        if let Some(room) = self.try_reserve(size) {
            return Ok(room);
        }
        let vm = self.vm();
        let is_alone = vm.options.gc_stress || size > BUFFER / 2;
        let chunk = self.take_chunk(size, if is_alone { size } else { BUFFER })?;
        if !is_alone {
            self.context().buffer_top.store(chunk.start + size, Relaxed);
            self.context().buffer_end.store(chunk.end, Relaxed);
        }
        // SAFETY: the heap has just handed these bytes to this thread.
        Ok(unsafe { Room::new(&vm.classes, chunk.start, size) })
    }

    fn take_chunk(&self, needed: usize, wanted: usize) -> Result<Range<usize>, Fault> {
        let (vm, mut spaces) = (self.vm(), self.vm().heap.spaces.lock());
        if !spaces.could_ever_hold(needed) {
            return Err(Fault::OutOfMemory(Resource::Heap));
        }
        let stressed = vm.options.gc_stress && spaces.stress_credit == 0;
        spaces.stress_credit = spaces.stress_credit.saturating_sub(1);
        if !stressed && let Some(chunk) = spaces.take(needed, wanted) {
            return Ok(chunk);
        }
        drop(spaces);
        self.stop_to_collect(|stopped| {
            // Another thread may have collected while this one waited its turn.
            if !stressed && let Some(chunk) = vm.heap.spaces.lock().take(needed, wanted) {
                return Ok(chunk);
            }
            vm.collect(stopped, needed);
            let mut spaces = vm.heap.spaces.lock();
            let chunk = if spaces.is_nearly_full() { None } else { spaces.take(needed, wanted) };
            chunk.ok_or(Fault::OutOfMemory(Resource::Heap))
        })
    }

    /// A safepoint.
    pub fn new_array(&self, class: &Class, length: i32) -> Result<Ref, Fault> {
        let length = u32::try_from(length).map_err(|_| Fault::NegativeArraySize(length))?;
        let size = array_size(class.element().expect("an array class"), length);
        Ok(self.reserve(size)?.array(class, length))
    }

    /// A safepoint.
    pub fn new_string(&self, text: &str) -> Result<Ref, Fault> {
        let text: Vec<u16> = text.encode_utf16().collect();
        Ok(self.reserve(self.vm().classes.string_size(text.len()))?.string(&text))
    }
}
