//! Classes as running code sees them.
//!
//! Each class has a *row* in one arena, and an object's header holds the row's offset. A row is a
//! [`Row`], then one bit for each interface, then the [`DispatchEntry`]s.
//!
//! - Rows are laid out in preorder, so a class's subclasses are one range of offsets.
//! - The whole program is known, so every selector has one index in all the classes that answer it.
//!   Interface calls therefore cost what virtual calls do.

use std::io;
use std::ops::{Index, Range};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use backpatch_lock::Slot;
use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::Entry;
use super::Trusted;
use super::heap::array_size;
use super::library::Known;
use crate::bytecode::{
    self, ClassId, ClassKind, MethodId, Origin, Program, Selector, Storage, Type,
};

/// The most bytes of rows.
const LARGEST_ARENA: usize = 1 << 30;

/// Room after the program's rows, for the classes that a debugger's expressions add.
const SPARE: usize = 16 << 20;

/// The offset of a class's row: what an object's header says of its class. Never zero, and made
/// only from a row or a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClassWord(pub(super) u32);

impl ClassWord {
    pub fn offset(self) -> u32 {
        self.0
    }
}

/// The part of a class that the collector and compiled code read.
#[repr(C)]
pub struct Row {
    pub id: ClassId,
    /// The bytes of an instance, unless it is an array.
    pub size: u32,
    /// Zero unless it is an array.
    pub element_size: u32,
    /// An array of references can store any object whose class word is in
    /// `storable_start..storable_start + storable_len`. Others need the full test.
    pub storable_start: u32,
    pub storable_len: u32,
    /// An array of an interface can also store any object that has one of `storable_mask`'s bits in
    /// the byte at this offset of its row.
    pub storable_byte: u32,
    pub storable_mask: u8,
    /// Whether it is an array of references.
    pub holds_references: bool,
    /// A bit for each of an instance's first eight words, which is set if that is a reference.
    pub first_references: u8,
    references: NonNull<[u32]>,
}

impl Row {
    /// The offsets of an instance's reference fields.
    #[inline(always)]
    pub fn references(&self) -> &[u32] {
        // SAFETY: the `Class` owns them, and lives as long as the arena.
        unsafe { self.references.as_ref() }
    }
}

/// One virtual or interface method of one class.
#[repr(C)]
pub struct DispatchEntry {
    /// Starts at the stub that fills it, and then follows the method's own entry.
    pub slot: Trusted<Slot<Entry>>,
    /// `None` throws `AbstractMethodError`.
    pub method: Option<MethodId>,
}

pub struct Class {
    pub id: ClassId,
    pub declared: bytecode::Class,
    pub origin: Origin,
    pub word: ClassWord,
    /// The words of the class and its subclasses; for an interface or an array, its own only.
    pub subclasses: Range<u32>,
    /// For an interface: which bit after a [`Row`] says that the class implements it.
    pub interface_bit: Option<u32>,
    references: Vec<u32>,
}

impl Class {
    /// The bytes of an instance.
    #[inline]
    pub fn size(&self) -> usize {
        (self.declared.size as usize).next_multiple_of(8)
    }

    #[inline]
    pub fn element_type(&self) -> Option<Type> {
        match self.declared.kind {
            ClassKind::Array(element) => Some(element),
            _ => None,
        }
    }

    #[inline]
    pub fn element(&self) -> Option<Storage> {
        self.element_type().map(Type::storage)
    }
}

pub struct Classes {
    arena: MmapRaw,
    /// The end of the last row. It is locked while a class is added.
    used: Mutex<u32>,
    classes: boxcar::Vec<Class>,
    layout: Layout,
    resolve: Entry,
    pub(super) known: Known,
}

/// Where things are in a row.
struct Layout {
    /// Where the dispatch entries start.
    dispatch_offset: u32,
    /// Each selector's index among them.
    columns: Vec<u32>,
}

impl Layout {
    /// Gives each class the range of rows that it and its subclasses take.
    fn spans(&self, program: &Program) -> io::Result<Vec<Range<u32>>> {
        let mut children = vec![Vec::new(); program.classes.len()];
        for (index, class) in program.classes.iter().enumerate() {
            class.superclass.inspect(|parent| children[parent.index()].push(index));
        }
        let mut spans = vec![0..0; program.classes.len()];
        let (mut next, mut work) = (8, vec![(0, true)]);
        while let Some((index, entering)) = work.pop() {
            if entering {
                spans[index].start = next;
                next = self.row_end(next, program, &program.classes[index])?;
                work.push((index, false));
                work.extend(children[index].iter().map(|&child| (child, true)));
            } else {
                spans[index].end = next;
            }
        }
        Ok(spans)
    }

    fn row_end(&self, start: u32, program: &Program, class: &bytecode::Class) -> io::Result<u32> {
        let answers =
            if matches!(class.kind, ClassKind::Array(_)) { &program.classes[0] } else { class };
        let ends = answers.dispatch.iter().map(|&(selector, _)| self.slot_offset(selector));
        let size = ends.max().map_or(self.dispatch_offset, |last| last + ENTRY_SIZE);
        let end = Some(start + size).filter(|&end| end as usize <= LARGEST_ARENA);
        end.ok_or_else(|| io::Error::other("the program's classes have too many methods"))
    }

    fn slot_offset(&self, selector: Selector) -> u32 {
        self.dispatch_offset + self.columns.get(selector.0 as usize).map_or(0, |it| it * ENTRY_SIZE)
    }
}

impl Classes {
    /// Every dispatch slot starts at `resolve`.
    pub(super) fn new(program: &Program, resolve: Entry) -> io::Result<Self> {
        let mut interfaces = 0..;
        let is_interface = |class: &bytecode::Class| class.kind == ClassKind::Interface;
        let bits: Vec<Option<u32>> = (program.classes.iter())
            .map(|class| if is_interface(class) { interfaces.next() } else { None })
            .collect();
        let layout = Layout {
            dispatch_offset: size_of::<Row>() as u32 + interfaces.start.div_ceil(64) * 8,
            columns: assign_columns(program),
        };
        let spans = layout.spans(program)?;
        let this = Self {
            arena: MmapOptions::new()
                .len(spans[0].end as usize + SPARE)
                .no_reserve_swap()
                .map_anon()?
                .into(),
            used: Mutex::new(0),
            classes: boxcar::Vec::with_capacity(program.classes.len()),
            layout,
            resolve,
            known: Known::find(program),
        };
        for ((declared, subclasses), bit) in program.classes.iter().zip(spans).zip(bits) {
            this.push(program, declared.clone(), subclasses, bit);
        }
        *this.used.lock() = this[ClassId(0)].subclasses.end;
        this.iter().for_each(|class| this.write_row(class));
        Ok(this)
    }

    fn push(
        &self,
        program: &Program,
        declared: bytecode::Class,
        subclasses: Range<u32>,
        interface_bit: Option<u32>,
    ) -> ClassId {
        let lineage = std::iter::successors(Some(&declared), |class| {
            class.superclass.map(|parent| &program.classes[parent.index()])
        });
        let fields = lineage.flat_map(|class| &class.fields);
        let references =
            fields.filter(|field| field.ty.storage() == Storage::Ref).map(|it| it.offset).collect();
        let id = ClassId(self.classes.count() as u32);
        let (origin, word) =
            (program.sources[declared.source.index()].origin, ClassWord(subclasses.start));
        self.classes.push(Class {
            id,
            declared,
            origin,
            word,
            subclasses,
            interface_bit,
            references,
        });
        id
    }

    /// Adds an array class that only an evaluated expression mentions. It takes the next id.
    pub(super) fn add_array(&self, program: &Program, declared: bytecode::Class) -> io::Result<()> {
        let mut used = self.used.lock();
        let end = self.layout.row_end(*used, program, &declared)?;
        if end as usize > self.arena.len() {
            return Err(io::Error::other("expressions have added too many classes"));
        }
        self.write_row(&self[self.push(program, declared, *used..end, None)]);
        *used = end;
        Ok(())
    }

    fn write_row(&self, class: &Class) {
        let storable = match class.element_type() {
            Some(Type::Object(ClassId(0))) => 0..u32::MAX,
            Some(Type::Object(element)) => self[element].subclasses.clone(),
            _ => 0..0,
        };
        let bit = match class.element_type() {
            Some(Type::Object(element)) => self[element].interface_bit,
            _ => None,
        };
        let row = Row {
            storable_byte: size_of::<Row>() as u32 + bit.unwrap_or(0) / 8,
            storable_mask: bit.map_or(0, |bit| 1 << (bit % 8)),
            id: class.id,
            size: class.size() as u32,
            element_size: class.element().map_or(0, Storage::size),
            storable_start: storable.start,
            storable_len: storable.end - storable.start,
            holds_references: class.element() == Some(Storage::Ref),
            first_references: (class.references.iter())
                .filter_map(|offset| 1u8.checked_shl(offset / 8))
                .sum(),
            references: NonNull::from(class.references.as_slice()),
        };
        let answers = if class.element().is_some() { &self[ClassId(0)] } else { class };
        let start = self.address(class.word, 0);
        // SAFETY: `row_end` made room for all this, and no object of the class exists yet.
        unsafe {
            start.cast::<Row>().write(row);
            for bit in class.declared.interfaces.iter().filter_map(|&id| self[id].interface_bit) {
                *start.add(size_of::<Row>() + bit as usize / 8) |= 1 << (bit % 8);
            }
            for &(selector, method) in &answers.declared.dispatch {
                let entry = start.add(self.slot_offset(selector) as usize).cast::<DispatchEntry>();
                entry.write(DispatchEntry { slot: Trusted::new(Slot::new(self.resolve)), method });
            }
        }
    }

    #[inline(always)]
    fn address(&self, word: ClassWord, offset: u32) -> *mut u8 {
        self.arena.as_mut_ptr().wrapping_add(word.0 as usize + offset as usize)
    }

    /// The address that class words are offsets from.
    pub fn arena_address(&self) -> usize {
        self.arena.as_mut_ptr().expose_provenance()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Class> {
        self.classes.iter().map(|(_, class)| class)
    }

    /// # Safety
    ///
    /// `word` is this runtime's.
    #[inline(always)]
    pub unsafe fn row(&self, word: ClassWord) -> &Row {
        // SAFETY: a class word is the offset of a row.
        unsafe { &*self.address(word, 0).cast() }
    }

    /// # Panics
    ///
    /// If no class here has that word.
    #[inline]
    pub fn of(&self, word: ClassWord) -> &Class {
        assert!(word.0 as usize + size_of::<Row>() <= self.arena.len());
        // SAFETY: that is in the arena and aligned as a row is, and any bits are a number.
        let id = unsafe { AtomicU32::from_ptr(self.address(word, 0).cast()) }.load(Relaxed);
        let class = &self[ClassId(id)];
        assert_eq!(class.word, word, "the class is another runtime's");
        class
    }

    /// Where in a row the entry for `selector` is.
    pub fn slot_offset(&self, selector: Selector) -> u32 {
        self.layout.slot_offset(selector)
    }

    /// # Safety
    ///
    /// `offset` is the [`slot_offset`](Self::slot_offset) of a selector that the class answers.
    #[inline(always)]
    pub unsafe fn dispatch(&self, class: ClassWord, offset: u32) -> &DispatchEntry {
        // SAFETY: the caller's promise.
        unsafe { &*self.address(class, offset).cast() }
    }

    /// Whether an object of class `class` is an instance of `target`.
    #[inline]
    pub fn is_instance(&self, class: ClassWord, target: &Class) -> bool {
        target.subclasses.contains(&class.0) || self.is_instance_slow(class, target)
    }

    fn is_instance_slow(&self, class: ClassWord, target: &Class) -> bool {
        let (class, target) = (self.of(class), &self[target.id]);
        if let Some(bit) = target.interface_bit {
            // SAFETY: every row has a bit for every interface.
            let byte = unsafe { *self.address(class.word, size_of::<Row>() as u32 + bit / 8) };
            return byte >> (bit % 8) & 1 != 0;
        }
        match target.element_type() {
            Some(Type::Object(wanted)) => matches!(
                class.element_type(),
                Some(Type::Object(element)) if self.is_instance(self[element].word, &self[wanted])
            ),
            _ => target.id == ClassId(0),
        }
    }

    /// Whether an array of references, whose class has `row`, can hold an object of class `class`.
    #[inline]
    pub fn can_store(&self, row: &Row, class: ClassWord) -> bool {
        class.0.wrapping_sub(row.storable_start) < row.storable_len
            || matches!(
                self[row.id].element_type(),
                Some(Type::Object(element)) if self.is_instance_slow(class, &self[element])
            )
    }

    /// The bytes of a string of `length` UTF-16 units, with its array.
    pub fn string_size(&self, length: usize) -> usize {
        self[self.known.string].size() + array_size(Storage::Char, length as u32)
    }

    /// The name that `Class.getName` gives.
    pub fn binary_name(&self, class: &Class) -> String {
        let element = match class.element_type() {
            None if class.origin == Origin::Library => {
                return format!("java.lang.{}", class.declared.name);
            }
            None => return class.declared.name.replace('.', "$"),
            Some(element) => element,
        };
        match element {
            Type::Boolean => "[Z".into(),
            Type::Char => "[C".into(),
            Type::Int => "[I".into(),
            Type::Long => "[J".into(),
            Type::Double => "[D".into(),
            Type::Object(id) if self[id].element().is_some() => {
                format!("[{}", self.binary_name(&self[id]))
            }
            Type::Object(id) => format!("[L{};", self.binary_name(&self[id])),
        }
    }
}

impl Index<ClassId> for Classes {
    type Output = Class;

    #[inline]
    fn index(&self, id: ClassId) -> &Class {
        &self.classes[id.index()]
    }
}

const ENTRY_SIZE: u32 = size_of::<DispatchEntry>() as u32;

/// Gives each selector the first column that is free in every class that answers it. The most
/// widely answered go first, which keeps rows short.
fn assign_columns(program: &Program) -> Vec<u32> {
    let mut answering: Vec<Vec<usize>> = Vec::new();
    for (index, class) in program.classes.iter().enumerate() {
        for &(Selector(selector), _) in &class.dispatch {
            answering.resize(answering.len().max(selector as usize + 1), Vec::new());
            answering[selector as usize].push(index);
        }
    }
    let mut order: Vec<usize> = (0..answering.len()).collect();
    order.sort_by_key(|&selector| std::cmp::Reverse(answering[selector].len()));
    let mut next_free = vec![0; program.classes.len()];
    let mut columns = vec![0; answering.len()];
    for selector in order {
        let classes = &answering[selector];
        columns[selector] = classes.iter().map(|&class| next_free[class]).max().unwrap_or(0);
        classes.iter().for_each(|&class| next_free[class] = columns[selector] + 1);
    }
    columns
}
