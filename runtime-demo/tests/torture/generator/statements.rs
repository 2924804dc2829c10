//! Statements. Every jump is conditional, so that Java finds nothing unreachable.

use std::collections::BTreeSet;

use super::{Generator, Type};

impl Generator {
    /// A few statements, in the current scope. `depth` bounds their nesting.
    pub(super) fn statements(&mut self, depth: u32) -> String {
        let count = self.rng.u32(1..=2 + depth);
        (0..count).map_while(|_| self.spend(1).then(|| self.statement(depth))).collect()
    }

    fn block(&mut self, depth: u32) -> String {
        let outer = self.locals.len();
        let text = format!("{{\n{}{}}}\n", self.statements(depth), self.observe(outer));
        self.locals.truncate(outer);
        text
    }

    /// Folds most locals, from the `first` on, into the hash. The rest die early.
    pub(super) fn observe(&mut self, first: usize) -> String {
        let observed = self.locals[first..].iter().filter(|_| self.rng.u8(..4) != 0);
        observed.map(|local| format!("mix({});\n", local.name)).collect()
    }

    pub(super) fn declaration(&mut self) -> String {
        let ty = self.any_type();
        let value = self.expression(ty, 2);
        format!("{} {} = {value};\n", ty.name(), self.declare(ty, true))
    }

    fn statement(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.simple_statement() };
        match self.rng.u8(..18) {
            0 => format!("if ({}) {}", self.expression(Type::Boolean, 3), self.block(depth)),
            1 | 2 => {
                let condition = self.expression(Type::Boolean, 2);
                format!("if ({condition}) {}else {}", self.block(depth), self.block(depth))
            }
            3..6 => {
                let most = (self.budget / self.weight / 6).min(self.pick(&[3, 8, 300]));
                let turns = self.rng.usize(most / 2..=most);
                if turns < 2 { self.simple_statement() } else { self.counted_loop(turns, depth) }
            }
            6 => self.switch(depth),
            7 | 8 => self.attempt(depth),
            9 => {
                let ty = self.pick(&[Type::Node, Type::Array(&Type::Int)]);
                format!("synchronized ({}) {}", self.receiver(ty, 1), self.block(depth))
            }
            10 if self.budget / self.weight > 40 => self.for_each(depth),
            11..14 => self.tight_loop(),
            14 if self.budget / self.weight > 4 => self.sweep(),
            _ => self.simple_statement(),
        }
    }

    /// A loop that is small and seldom calls anything, which is what the JIT unrolls.
    pub(super) fn tight_loop(&mut self) -> String {
        let turns = self.pick(&[3, 8, 9, 21, 300]).min(self.budget / self.weight / 2);
        self.spend(turns);
        let (i, label) = (self.declare(Type::Int, false), self.fresh("l"));
        // With no budget, nothing in the body can call a generated method.
        let budget = std::mem::take(&mut self.budget);
        self.loops.push(label.clone());
        let mut body = String::new();
        for _ in 0..self.rng.u8(1..4) {
            let (ty, size) = (self.pick(&Type::PRIMITIVES), self.rng.u32(1..3));
            let assignment = self.assignment(ty, size);
            body += &match self.rng.u8(..6) {
                0 => self.jump(),
                1 => format!("if ({}) {assignment};\n", self.expression(Type::Boolean, 1)),
                2 => format!("hash += Generated.theints[{i} % {}]++;\n", self.pick(&[8, 8, 8, 9])),
                _ => format!("{assignment};\n"),
            };
        }
        self.loops.pop();
        self.budget = budget;
        format!("int {i} = 0;\n{label}: for (; {i} < {turns}; {i}++) {{\n{body}}}\n")
    }

    fn simple_statement(&mut self) -> String {
        let ty = self.any_type();
        match self.rng.u8(..24) {
            0..3 => self.declaration(),
            3..5 => format!("mix({});\n", self.expression(ty, 3)),
            5..8 => self.jump(),
            8 => format!("if ({}) Thread.yield();\n", self.rarely()),
            9 => {
                let ty = self.pick(&Type::ARRAYS);
                let (from, to) = (self.receiver(ty, 1), self.receiver(ty, 1));
                let [start, end] = [(); 2].map(|()| self.rng.u8(..4));
                format!("System.arraycopy({from}, {start}, {to}, {end}, 5);\n")
            }
            10..13 if !self.methods.is_empty() => {
                let callee = self.rng.usize(..self.methods.len());
                let call = self.call(self.methods[callee].result, 1);
                call.map_or_else(|| self.declaration(), |call| format!("mix({call});\n"))
            }
            _ => format!("{};\n", self.assignment(ty, 3)),
        }
    }

    fn jump(&mut self) -> String {
        let (level, often) = (self.rng.usize(..self.loops.len().max(1)), self.rng.bool());
        let is_innermost = level + 1 == self.loops.len();
        // Leaving a kernel's outermost loop often would keep it from getting hot.
        let (jump, may_be_often) = match (self.rng.u8(..8), self.loops.get(level).cloned()) {
            (0, Some(_)) if is_innermost => ("continue".into(), true),
            (0..3, Some(label)) => (format!("continue {label}"), true),
            (3..6, Some(label)) => (format!("break {label}"), level > 0),
            (6, _) => (format!("throw new Oops({})", self.expression(Type::Int, 1)), false),
            _ => (format!("return {}", self.expression(self.result, 1)), self.loops.is_empty()),
        };
        let condition =
            if often && may_be_often { self.expression(Type::Boolean, 2) } else { self.rarely() };
        format!("if ({condition}) {jump};\n")
    }

    /// `head` and the body of a loop that turns at most `turns` times.
    fn labelled_loop(&mut self, head: &str, turns: usize, depth: u32) -> String {
        let label = self.fresh("l");
        self.loops.push(label.clone());
        self.weight *= turns;
        // Most hot loops survive a fault.
        let is_guarded = self.weight > 10 && self.loops.len() == 1 && !self.one_in(4);
        let body = self.block(depth);
        self.weight /= turns;
        self.loops.pop();
        match is_guarded {
            true => format!(
                "{label}: {head} try {body}catch (Throwable {label}) {{ caught({label}); }}\n"
            ),
            false => format!("{label}: {head} {body}"),
        }
    }

    pub(super) fn counted_loop(&mut self, turns: usize, depth: u32) -> String {
        let ty = self.pick(&[Type::Int, Type::Int, Type::Int, Type::Long]);
        let (i, ty) = (self.declare(ty, false), ty.name());
        let (head, tail) = match self.rng.u8(..5) {
            0 => (format!("while ({i}++ < {turns})"), String::new()),
            1 => ("do".into(), format!("while (++{i} < {turns});\n")),
            2 => (format!("for ({i} = {turns}; {i} > 0; {i}--)"), String::new()),
            _ => (format!("for (; {i} < {turns}; {i}++)"), String::new()),
        };
        format!("{ty} {i} = 0;\n{}{tail}", self.labelled_loop(&head, turns, depth))
    }

    fn for_each(&mut self, depth: u32) -> String {
        let array @ Type::Array(&element) = self.pick(&Type::ARRAYS) else { unreachable!() };
        let array = self.receiver(array, 1);
        let head = format!("for ({} {} : {array})", element.name(), self.declare(element, true));
        let text = self.labelled_loop(&head, 11, depth);
        self.locals.pop();
        text
    }

    /// Dense or sparse, with fall-through, and the default anywhere or nowhere.
    fn switch(&mut self, depth: u32) -> String {
        let (stride, first) =
            (self.pick(&[1, 1, 1000]), self.pick(&[0, -3, i32::MAX - 7, i32::MIN]));
        let keys: BTreeSet<i32> = (0..self.rng.u8(1..8)).map(|_| self.rng.i32(0..8)).collect();
        let case = |key: &i32| format!("case {}", first.wrapping_add(key * stride));
        let mut labels: Vec<String> = keys.iter().map(case).collect();
        labels.extend(self.rng.bool().then(|| "default".into()));
        self.rng.shuffle(&mut labels);
        let key = self.expression(Type::Int, 2);
        let mut text = format!("switch (({key} & 7) * {stride} + ({first})) {{\n");
        for label in labels {
            let end = if self.one_in(3) { "" } else { "break;\n" };
            text += &format!("{label}: {}{end}", self.block(depth.saturating_sub(1)));
        }
        text + "}\n"
    }

    fn attempt(&mut self, depth: u32) -> String {
        let mut text = format!("try {}", self.block(depth));
        let specific = self.pick(&["Oops", "NullPointerException", "ArithmeticException", "Error"]);
        let (catches, has_finally) = self.pick(&[
            (vec![specific], false),
            (vec![specific, "RuntimeException"], false),
            (vec!["Throwable"], true),
            (vec![], true),
        ]);
        for class in catches {
            let (name, handler) = (self.fresh("e"), self.block(depth.min(1)));
            text += &format!("catch ({class} {name}) {{\ncaught({name});\n{handler}}}\n");
        }
        if has_finally {
            // A `finally` is copied to each way out, so it stays flat.
            text += &format!("finally {}", self.block(0));
        }
        text
    }
}
