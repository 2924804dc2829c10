//! Loops over long arrays, whose checks and loads the JIT moves out, and which it cuts into strips.

use super::{Generator, Type};

/// The template's `int[]`s of about [`LENGTH`] elements, reached in each way that a load is hoisted.
const ARRAYS: [&str; 5] = ["wide", "other", "Holder.one.wide", "grid[1]", "grid[ticks & 1]"];
const LENGTH: usize = 1_100;

impl Generator {
    /// Most stay in bounds. The rest fail at one end, or only on turns that skip the access.
    pub(super) fn sweep(&mut self) -> String {
        let turns = self.pick(&[5, 70, LENGTH - 4]).min(self.budget / self.weight * 2);
        self.spend(turns / 4);
        let [i, array, by, left] = ["i", "a", "by", "left"].map(|name| self.fresh(name));
        let mut text = format!("int[] {array} = {};\n", self.pick(&ARRAYS));
        text +=
            &format!("int {by} = 1 + ({} & 3), {left} = {turns};\n", self.expression(Type::Int, 1));

        let (low, step) =
            (self.pick(&[2, 2, 2, 2, 1, 0]), self.pick(&["1", "1", "1", "2", "3", &by]));
        let high = match self.rng.u8(..6) {
            0 if turns > 70 => format!("{array}.length"),
            1 if turns > 70 => format!("{}.length - {}", self.pick(&ARRAYS), self.rng.u8(..5)),
            2 => format!("{turns} - {by}"),
            _ => turns.to_string(),
        };
        let or_equal = self.pick(&["", "", "="]);
        let (mut body, mut index) = (String::new(), i.clone());
        let head = match self.rng.u8(..10) {
            0..5 => format!("int {i} = {low}; {i} <{or_equal} {high}; {i} += {step}"),
            5 => format!("int {i} = {low}; {high} >{or_equal} {i}; {i}++"),
            6 | 7 => format!("int {i} = {high} - 1; {i} >{or_equal} {low}; {i} -= {step}"),
            // These may wrap around, and then only the count of turns ends them.
            edge => {
                let (ty, class) = self.pick(&[("int", "Integer"), ("long", "Long")]);
                let (end, inwards, is, outwards) =
                    if edge == 8 { ("MAX", '-', '<', '+') } else { ("MIN", '+', '>', '-') };
                let end = format!("{class}.{end}_VALUE");
                body = format!("if (--{left} < 0) break;\nhash += {i};\n");
                index = format!("(int) ({i} {inwards} {end} {outwards} 40)");
                format!(
                    "{ty} {i} = {end} {inwards} 20; {i} {is}{or_equal} {end}; {i} {outwards}= {step}"
                )
            }
        };
        for _ in 0..self.rng.u8(1..4) {
            body += &self.sweep_statement(&array, &index, &by);
        }
        let error = self.fresh("e");
        text + &format!(
            "try {{ for ({head}) {{\n{body}}} }} catch (RuntimeException {error}) {{ caught({error}); }}\n\
             mix({array}[{turns} / 2] + wide[3] + other[{turns}]);\nrestore();\n"
        )
    }

    fn sweep_statement(&mut self, local: &str, i: &str, by: &str) -> String {
        let [to, from] = [(); 2].map(|()| {
            let array = if self.rng.bool() { local } else { self.pick(&ARRAYS) };
            let offset = self.pick(&["", "", "", " + 1", " - 1", " - 2", " + 2"]);
            let offset = if self.one_in(10) { format!(" + {by}") } else { offset.into() };
            format!("{array}[{i}{offset}]")
        });
        match self.rng.u8(..20) {
            0 => format!("if ({i} > 4) {to} -= {local}[{i} - 5];\n"),
            1 => format!("if (({from} & 63) == 5) {};\n", self.pick(&["break", "continue"])),
            2 => {
                let replaced = self.pick(&ARRAYS[..4]);
                format!(
                    "if ({i} == 40) {replaced} = {};\n",
                    self.pick(&["other", "theints", "null"])
                )
            }
            3 => format!("mix({from});\n"),
            4 => format!("if ({i} % 64 == 0) {to} = new A({from}).theint;\n"),
            5 => format!("if (absent != null) absent[{i}]++;\n"),
            6 => format!("{to} += theNode.theint++ + other[7];\n"),
            7 => format!(
                "try {{ hash += {from} / ({i} & 7); }} catch (ArithmeticException zero) {{ {to}++; }}\n"
            ),
            8 => format!("if (theObject instanceof int[]) hash += ((int[]) theObject)[{i} & 7];\n"),
            9..13 => format!("hash = hash * 3 + {from};\n"),
            _ => format!("{to} += {from} ^ {by};\n"),
        }
    }
}
