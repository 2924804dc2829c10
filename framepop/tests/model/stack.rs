//! The simulated runtime's stack, with inlining, OSR and deoptimization.

use framepop::Frame;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Interpreted,
    Compiled,
    /// Part of the nearest physical frame below it.
    Inlined,
    /// Compiled, but reports its exit.
    Osr,
    Native,
}

#[derive(Clone, Copy, Debug)]
pub struct Activation {
    pub id: u32,
    pub depth: usize,
    pub code: Code,
    pub hidden: bool,
}

impl Activation {
    pub fn reports_exit(self) -> bool {
        matches!(self.code, Code::Interpreted | Code::Osr)
    }

    pub fn is_compiled(self) -> bool {
        !matches!(self.code, Code::Interpreted | Code::Native)
    }
}

#[derive(Default)]
pub struct Stack {
    pub frames: Vec<Activation>,
}

impl Stack {
    pub fn top(&self) -> Option<Activation> {
        self.frames.last().copied()
    }

    pub fn physical(&self, index: usize) -> usize {
        self.frames[..=index].iter().rfind(|frame| frame.code != Code::Inlined).unwrap().depth
    }

    pub fn describe(&self, index: usize) -> Option<Frame> {
        let &Activation { depth, code, hidden, .. } = self.frames.get(index)?;
        let frame = match code {
            Code::Interpreted => Frame::interpreted(depth),
            Code::Compiled | Code::Osr => Frame::compiled(depth).reporting_exit(code == Code::Osr),
            Code::Inlined => Frame::inlined(depth, self.physical(index)),
            Code::Native => Frame::opaque(depth),
        };
        Some(frame.hidden(hidden))
    }

    pub fn walk(&self) -> impl Iterator<Item = Frame> {
        (0..self.frames.len()).rev().filter_map(|index| self.describe(index))
    }

    pub fn deoptimize(&mut self, physical: usize) {
        let mut frames = self.frames.iter_mut().skip_while(|frame| frame.depth != physical);
        let outermost = frames.next().expect("asked to deoptimize a frame that has gone");
        assert!(matches!(outermost.code, Code::Compiled | Code::Osr), "{outermost:?}");
        outermost.code = Code::Interpreted;
        frames.take_while(|f| f.code == Code::Inlined).for_each(|f| f.code = Code::Interpreted);
    }
}
