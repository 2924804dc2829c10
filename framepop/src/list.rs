//! Watches on activations, in order of depth.
//!
//! A depth names an activation only while that activation is on the stack. So the one rule is that
//! a watch never outstays its frame: a watched frame is kept in code that reports its exit, and
//! every way of leaving the stack takes all watches at that depth or deeper, whether or not anyone
//! wants the event. A frame whose exit was already reported would never be reported again, so it
//! cannot be watched.

use alloc::vec::Vec;

use crate::exiting::Exiting;
use crate::{Error, Frame, Token, Tool, Want};

#[derive(Debug)]
pub(crate) struct Entry {
    depth: usize,
    pub(crate) token: Token,
    pub(crate) tool: Tool,
    want: Want,
}

#[derive(Debug)]
pub(crate) struct WatchList {
    /// Sorted by depth, and oldest first within a depth.
    entries: Vec<Entry>,
    next_serial: u64,
}

impl WatchList {
    pub(crate) const fn new() -> Self {
        Self { entries: Vec::new(), next_serial: 0 }
    }

    pub(crate) fn deepest(&self) -> Option<usize> {
        self.entries.last().map(|entry| entry.depth)
    }

    fn at(&self, depth: usize) -> &[Entry] {
        let rest = &self.entries[self.first_from(depth)..];
        &rest[..rest.partition_point(|entry| entry.depth == depth)]
    }

    /// The most that any watch needs of the frame at `depth`.
    pub(crate) fn want(&self, depth: usize) -> Option<Want> {
        self.at(depth).iter().map(|entry| entry.want).max_by_key(|&want| want == Want::Locations)
    }

    /// Checks that `tool` may watch `frame`.
    pub(crate) fn admit(
        &self,
        tool: Tool,
        frame: Option<Frame>,
        exiting: &Exiting,
    ) -> Result<Frame, Error> {
        let frame = frame.filter(Frame::is_in_range).ok_or(Error::NoSuchFrame)?;
        if !exiting.can_watch(frame) {
            return Err(Error::OpaqueFrame);
        }
        if self.at(frame.depth()).iter().any(|entry| entry.tool == tool) {
            return Err(Error::Duplicate);
        }
        Ok(frame)
    }

    pub(crate) fn insert(&mut self, tool: Tool, depth: usize, want: Want) -> Token {
        let token = Token::new(self.next_serial);
        self.next_serial += 1;
        self.place(Entry { depth, token, tool, want });
        token
    }

    pub(crate) fn remove(&mut self, token: Token) -> Result<(), Error> {
        let index = self.entries.iter().rposition(|entry| entry.token == token);
        self.entries.remove(index.ok_or(Error::StaleToken)?);
        Ok(())
    }

    /// Removes the oldest watch at `depth`.
    pub(crate) fn take_at(&mut self, depth: usize) -> Option<Entry> {
        let index = self.first_from(depth);
        (self.entries.get(index)?.depth == depth).then(|| self.entries.remove(index))
    }

    pub(crate) fn clear(&mut self, tool: Tool) {
        self.entries.retain(|entry| entry.tool != tool);
    }

    /// Removes the watches at `depth` and deeper, and returns them.
    pub(crate) fn split_off(&mut self, depth: usize) -> Self {
        Self { entries: self.entries.split_off(self.first_from(depth)), next_serial: 0 }
    }

    /// Takes in `other`'s watches, each at the depth that `moved` makes of its old one.
    pub(crate) fn append(&mut self, other: Self, moved: impl Fn(usize) -> usize) {
        for entry in other.entries {
            self.place(Entry { depth: moved(entry.depth), ..entry });
        }
    }

    fn place(&mut self, entry: Entry) {
        let index = self.entries.partition_point(|other| other.depth <= entry.depth);
        self.entries.insert(index, entry);
    }

    fn first_from(&self, depth: usize) -> usize {
        self.entries.partition_point(|entry| entry.depth < depth)
    }
}
