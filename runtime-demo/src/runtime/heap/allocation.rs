//! Thread-local bump allocation.
//!
//! Each object is cleared as it is made. Clearing a whole buffer first would wait for memory with
//! nothing else to do.

use std::convert::Infallible;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::fence;

use super::access::PIECE;
use super::pacing::LARGEST_NEW;
use super::spaces::Age;
use super::{ARRAY_DATA, ARRAY_LENGTH, Access, Extent, Object, Ref, View, array_size};
use crate::bytecode::ClassId;
use crate::runtime::threads::{Activity, VmThread};
use crate::runtime::{Class, Fault, Resource};

/// What a thread takes from the heap at a time.
const BUFFER: usize = 64 << 10;

/// Memory to make objects in. Several can be made with no safepoint between them.
pub struct Room<'gc> {
    view: View<'gc>,
    free: Range<usize>,
}

impl<'gc> Room<'gc> {
    /// # Safety
    ///
    /// The memory is aligned to 8, and is the caller's to give away.
    pub(super) unsafe fn new(view: View<'gc>, start: usize, size: usize) -> Self {
        Self { view, free: start..start + size }
    }

    pub fn view(&self) -> View<'gc> {
        self.view
    }

    pub(super) fn is_young(&self) -> bool {
        self.view.vm().heap.is_young(self.free.start as u64)
    }

    /// Clears only the first `cleared` of the `size` bytes.
    ///
    /// # Safety
    ///
    /// The rest are elements of a `long[]`, and `size` is that of the class and the length.
    #[inline]
    unsafe fn take(
        &mut self,
        class: &Class,
        length: Option<u32>,
        size: usize,
        cleared: usize,
    ) -> Object<'gc> {
        assert!(size <= self.free.len(), "too little room was reserved");
        let start = pointer::<u64>(self.free.start);
        self.free.start += size;
        // SAFETY: the memory is ours, and zero is a value of every field's type.
        unsafe {
            start.write_bytes(0, cleared / 8);
            write_header(start, class, length);
            self.view.object(Ref::new(start.addr() as u64).unwrap_unchecked())
        }
    }

    #[inline]
    pub fn object(&mut self, class: ClassId) -> Object<'gc> {
        let class = &self.view.vm().classes[class];
        assert!(class.element().is_none(), "an array needs a length");
        // SAFETY: all of it is cleared.
        unsafe { self.take(class, None, class.size(), class.size()) }
    }

    #[inline]
    pub fn array(&mut self, class: ClassId, length: u32) -> Object<'gc> {
        let class = &self.view.vm().classes[class];
        let size = array_size(class.element().expect("an array class"), length);
        // SAFETY: all of it is cleared.
        unsafe { self.take(class, Some(length), size, size) }
    }

    /// All that is left, as a `long[]` of whatever was there.
    fn filler(mut self) -> Object<'gc> {
        let (classes, size) = (&self.view.vm().classes, self.free.len());
        let length = u32::try_from((size - ARRAY_DATA as usize) / 8).expect("it was an array's");
        // SAFETY: it is a `long[]`, of that size.
        unsafe {
            self.take(&classes[classes.known.long_array], Some(length), size, ARRAY_DATA as usize)
        }
    }
}

/// # Safety
///
/// No other thread can reach the object at `start`, whose size and contents suit the new header.
#[inline]
unsafe fn write_header(start: *mut u64, class: &Class, length: Option<u32>) {
    // SAFETY: the caller's promise. The other half of the first word is the lock word.
    unsafe {
        start.write(class.word.0.into());
        length.inspect(|&length| start.byte_add(ARRAY_LENGTH as usize).cast::<u32>().write(length));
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

impl VmThread {
    /// Room from the thread's buffer, if it has that much. Not a safepoint.
    #[inline]
    pub fn try_reserve<'gc>(&self, view: View<'gc>, size: usize) -> Option<Room<'gc>> {
        assert!(std::ptr::eq(view.vm(), &**self.vm()), "the view is another runtime's");
        // SAFETY: the buffer belongs to this thread.
        self.bump(size).map(|start| unsafe { Room::new(view, start, size) })
    }

    #[inline]
    fn bump(&self, size: usize) -> Option<usize> {
        assert!(size.is_multiple_of(8), "objects are aligned");
        let context = self.context();
        let start = context.buffer_top.load();
        (size <= context.buffer_end.load() - start).then(|| {
            // SAFETY: the buffer only shrinks.
            unsafe { context.buffer_top.cell() }.store(start + size, Relaxed);
            start
        })
    }
}

impl Access<'_> {
    /// Room for `size` bytes, a multiple of 8.
    #[inline]
    pub fn reserve(&mut self, size: usize) -> Result<Room<'_>, Fault> {
        let start = self.me.bump(size).map_or_else(|| self.refill(size), Ok)?;
        // SAFETY: these bytes have been this thread's since its last safepoint.
        Ok(unsafe { Room::new(self.view(), start, size) })
    }

    /// Takes `size` bytes from the heap, and a new buffer after them unless they are many.
    fn refill(&mut self, size: usize) -> Result<usize, Fault> {
        let is_alone = self.vm().options.gc_stress || size > BUFFER / 2;
        let age = if size > LARGEST_NEW { Age::Old } else { Age::New };
        let chunk = self.take_chunk(age, size, if is_alone { size } else { BUFFER })?;
        if !is_alone {
            // SAFETY: the chunk has just been given to this thread.
            unsafe {
                self.me.context().buffer_top.cell().store(chunk.start + size, Relaxed);
                self.me.context().buffer_end.cell().store(chunk.end, Relaxed);
            }
        }
        Ok(chunk.start)
    }

    pub(super) fn take_chunk(
        &mut self,
        age: Age,
        needed: usize,
        wanted: usize,
    ) -> Result<Range<usize>, Fault> {
        let (vm, full) = (self.vm(), Fault::OutOfMemory(Resource::Heap));
        loop {
            let mut spaces = vm.heap.spaces.lock();
            if !spaces.could_ever_hold(needed) {
                return Err(full);
            }
            if let Some(addresses) = spaces.take_unpopulated(age) {
                drop(spaces);
                let me = self.me;
                me.doing(Activity::Collecting, || self.blocking(|| vm.heap.populate(addresses)));
                continue;
            }
            let stressed = spaces.pacing.forces_collection();
            if !stressed && let Some(chunk) = spaces.take(age, needed, wanted) {
                return Ok(chunk);
            }
            drop(spaces);
            // Another thread may collect while this one waits its turn.
            let has_room = || !stressed && vm.heap.spaces.lock().room(age) >= needed;
            let taken = self.stop_to_collect("allocation", has_room, |stopped| {
                let extent = vm.heap.spaces.lock().extent_for(needed);
                vm.collect(stopped, extent, needed);
                let mut spaces = vm.heap.spaces.lock();
                let is_hopeless = extent == Extent::Full && spaces.is_nearly_full();
                if is_hopeless { None } else { spaces.take(age, needed, wanted) }
            });
            if let Some(chunk) = taken {
                return chunk.ok_or(full);
            }
        }
    }

    /// A long array is cleared in pieces. Meanwhile it is a `long[]`, which a collection can move
    /// without looking inside.
    pub fn new_array(&mut self, id: ClassId, length: i32) -> Result<Object<'_>, Fault> {
        let length = u32::try_from(length).map_err(|_| Fault::NegativeArraySize(length))?;
        let class = &self.vm().classes[id];
        let size = array_size(class.element().expect("an array class"), length);
        if size <= PIECE {
            return Ok(self.reserve(size)?.array(id, length));
        }
        let filler = self.reserve(size)?.filler().root();
        let Ok(()) = self.in_pieces(size - ARRAY_DATA as usize, 1, |view, piece| {
            let start = filler.read(view).bits() as usize + ARRAY_DATA as usize + piece.start;
            // SAFETY: these are its elements, and no other thread can reach it.
            unsafe { pointer::<u8>(start).write_bytes(0, piece.len()) };
            Ok::<(), Infallible>(())
        });
        let array = filler.read(self.view());
        // SAFETY: as above. It has the size of the new array, and is all zeroes.
        unsafe { write_header(pointer(array.bits() as usize), class, Some(length)) };
        // As when a `Room` is dropped.
        fence(Release);
        Ok(array)
    }
}
