//! A growing list of instructions, with labels. Whatever control cannot reach is dropped.

use crate::bytecode::{ClassId, Op, Pc, SwitchTable};

/// How many initialized classes are remembered on one path.
const REMEMBERED: usize = 8;

/// Until the code is finished, branches hold a label's number as their target.
#[derive(Clone, Copy)]
pub(super) struct Label(u32);

#[derive(Default)]
struct LabelState {
    pc: Pc,
    /// The classes initialized on every branch to it. `None` if there is no branch.
    arrivals: Option<Vec<ClassId>>,
}

pub(super) struct Assembler {
    code: Vec<Op>,
    lines: Vec<u32>,
    switches: Vec<SwitchTable>,
    labels: Vec<LabelState>,
    /// The classes initialized on every path to here. `None` if there is no path.
    path: Option<Vec<ClassId>>,
    /// The last place that something branches to.
    last_join: Pc,
    /// The line of the instructions to come.
    pub line: u32,
}

impl Assembler {
    pub fn new() -> Self {
        Self {
            code: Vec::new(),
            lines: Vec::new(),
            switches: Vec::new(),
            labels: Vec::new(),
            path: Some(Vec::new()),
            last_join: 0,
            line: 0,
        }
    }

    pub fn pc(&self) -> Pc {
        self.code.len() as Pc
    }

    pub fn is_reachable(&self) -> bool {
        self.path.is_some()
    }

    /// Moves to an expression's line, if it has one.
    pub fn at(&mut self, line: u32) -> &mut Self {
        if line != 0 {
            self.line = line;
        }
        self
    }

    pub fn push(&mut self, op: Op) {
        if self.is_reachable() {
            self.code.push(op);
            self.lines.push(self.line);
            if op.effects().ends {
                self.path = None;
            }
        }
    }

    /// Initializes a class, unless every path to here has.
    pub fn initialize(&mut self, class: ClassId) {
        if let Some(initialized) = self.path.as_mut().filter(|it| !it.contains(&class)) {
            if initialized.len() == REMEMBERED {
                initialized.remove(0);
            }
            initialized.push(class);
            self.push(Op::InitClass { class });
        }
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(LabelState::default());
        Label(self.labels.len() as u32 - 1)
    }

    /// Notes a branch from here, and gives the target to put in it.
    pub fn target(&mut self, label: Label) -> Pc {
        join(&mut self.labels[label.0 as usize].arrivals, self.path.as_deref());
        label.0
    }

    pub fn bind(&mut self, label: Label) {
        let pc = self.pc();
        let state = &mut self.labels[label.0 as usize];
        state.pc = pc;
        if state.arrivals.is_some() {
            join(&mut self.path, state.arrivals.as_deref());
            self.last_join = pc;
        }
    }

    /// Starts an exception handler here.
    pub fn enter_handler(&mut self) -> Pc {
        self.path = Some(Vec::new());
        self.last_join = self.pc();
        self.last_join
    }

    pub fn jump(&mut self, label: Label) {
        let target = self.target(label);
        self.push(Op::Jump { target });
    }

    /// A jump that no statement asked for. Where paths meet, it must not claim the line of one.
    pub fn jump_quietly(&mut self, label: Label) {
        let line = self.line;
        if self.last_join == self.pc() {
            self.line = 0;
        }
        self.jump(label);
        self.line = line;
    }

    pub fn add_switch(&mut self, table: SwitchTable) -> u32 {
        self.switches.push(table);
        self.switches.len() as u32 - 1
    }

    pub fn begin_loop(&mut self) -> Label {
        let head = self.label();
        self.bind(head);
        self.push(Op::Loop {});
        head
    }

    /// Finishes a loop whose head was reachable.
    pub fn end_loop(&mut self, head: Label) {
        let state = &mut self.labels[head.0 as usize];
        let pc = state.pc as usize;
        if state.arrivals.is_none() {
            // Nothing comes back, so it is no loop after all.
            state.pc += 1;
            self.code[pc] = Op::Jump { target: head.0 };
        }
        if let Some(&next) = self.lines.get(pc + 1).filter(|&&line| line != 0) {
            self.lines[pc] = next;
        }
    }

    pub fn finish(mut self) -> (Vec<Op>, Vec<u32>, Vec<SwitchTable>) {
        let tables = self.switches.iter_mut().flat_map(|table| {
            table.cases.iter_mut().map(|(_, target)| target).chain([&mut table.default])
        });
        for target in self.code.iter_mut().filter_map(Op::target_mut).chain(tables) {
            *target = self.labels[*target as usize].pc;
        }
        (self.code, self.lines, self.switches)
    }
}

fn join(known: &mut Option<Vec<ClassId>>, arriving: Option<&[ClassId]>) {
    match (known, arriving) {
        (_, None) => {}
        (Some(known), Some(arriving)) => known.retain(|class| arriving.contains(class)),
        (unreached, Some(arriving)) => *unreached = Some(arriving.to_vec()),
    }
}
