//! Watches on activations, in order of depth.
//!
//! A depth names an activation only while that activation is on the stack. So the one rule is that
//! a watch never outstays its frame: a watched frame is kept in code that reports its exit, and
//! every way of leaving the stack takes all watches at that depth or deeper, whether or not anyone
//! wants the event. A frame whose exit was already reported would never be reported again, so it
//! cannot be watched.

use alloc::collections::{BTreeMap, BTreeSet};

use crate::exiting::Exiting;
use crate::token::{Name, Place};
use crate::{Error, Frame, Token, Tool, Want};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) token: Token,
    pub(crate) tool: Tool,
    want: Want,
}

/// Setting or removing a watch takes logarithmic time, in any order.
#[derive(Clone, Debug)]
pub(crate) struct WatchList {
    entries: BTreeMap<Place, Entry>,
    /// The watches that are not where their tokens say, since their frames have been suspended.
    moved: BTreeSet<(Name, Place)>,
    next_serial: u64,
}

impl WatchList {
    pub(crate) const fn new() -> Self {
        Self { entries: BTreeMap::new(), moved: BTreeSet::new(), next_serial: 0 }
    }

    pub(crate) fn deepest(&self) -> Option<usize> {
        self.entries.last_key_value().map(|(&(depth, _), _)| depth)
    }

    fn at(&self, depth: usize) -> impl Iterator<Item = &Entry> {
        self.entries.range((depth, 0)..=(depth, u64::MAX)).map(|(_, entry)| entry)
    }

    /// The most that any watch needs of the frame at `depth`.
    pub(crate) fn want(&self, depth: usize) -> Option<Want> {
        self.at(depth).map(|entry| entry.want).max_by_key(|&want| want == Want::Locations)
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
        if self.at(frame.depth()).any(|entry| entry.tool == tool) {
            return Err(Error::Duplicate);
        }
        Ok(frame)
    }

    pub(crate) fn insert(&mut self, tool: Tool, depth: usize, want: Want) -> Token {
        let token = Token::new((depth, self.next_serial));
        self.place(depth, Entry { token, tool, want });
        token
    }

    pub(crate) fn remove(&mut self, token: Token) -> Result<(), Error> {
        let moved = self.moved.range((token.name(), (0, 0))..).next().map(|&(_, place)| place);
        let is_there = |place: &Place| self.entries.get(place).is_some_and(|it| it.token == token);
        let place =
            moved.into_iter().chain([token.home]).find(is_there).ok_or(Error::StaleToken)?;
        self.take(place);
        Ok(())
    }

    /// Removes the oldest watch at `depth`.
    pub(crate) fn take_at(&mut self, depth: usize) -> Option<Entry> {
        let (&place, _) = self.entries.range((depth, 0)..=(depth, u64::MAX)).next()?;
        self.take(place)
    }

    pub(crate) fn clear(&mut self, tool: Tool) {
        self.entries.retain(|_, entry| entry.tool != tool);
        self.moved.retain(|(_, place)| self.entries.contains_key(place));
    }

    /// Removes the watches at `depth` and deeper, and returns them.
    pub(crate) fn split_off(&mut self, depth: usize) -> Self {
        let mut deeper = Self::new();
        while let Some((&place, _)) = self.entries.range((depth, 0)..).next() {
            self.take(place).into_iter().for_each(|entry| deeper.place(place.0, entry));
        }
        deeper
    }

    /// Takes in `other`'s watches, each at the depth that `moved` makes of its old one.
    pub(crate) fn append(&mut self, other: Self, moved: impl Fn(usize) -> usize) {
        other.entries.into_iter().for_each(|((depth, _), entry)| self.place(moved(depth), entry));
    }

    fn place(&mut self, depth: usize, entry: Entry) {
        let place = (depth, self.next_serial);
        self.next_serial += 1;
        self.entries.insert(place, entry);
        if place != entry.token.home {
            self.moved.insert((entry.token.name(), place));
        }
    }

    fn take(&mut self, place: Place) -> Option<Entry> {
        let entry = self.entries.remove(&place)?;
        self.moved.remove(&(entry.token.name(), place));
        Some(entry)
    }
}
