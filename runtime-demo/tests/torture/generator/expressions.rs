//! Expressions of a given type. Each has exactly that type, and can be an operand as it is.

use super::{Generator, Kind, LAZY_CLASSES, NODES, Type};

const COMPARISONS: [&str; 6] = ["<", "<=", "==", "!=", ">=", ">"];

impl Generator {
    /// `size` bounds its depth.
    pub(super) fn expression(&mut self, ty: Type, size: u32) -> String {
        let Some(size) = size.checked_sub(1) else { return self.leaf(ty) };
        match self.rng.u8(..20) {
            0 | 1 => self.leaf(ty),
            2..5 => self.place(ty, size),
            5..9 => self.call(ty, size).unwrap_or_else(|| self.operation(ty, size)),
            9 => {
                let [a, b] = [(); 2].map(|()| self.expression(ty, size));
                format!("({} ? {a} : {b})", self.expression(Type::Boolean, size))
            }
            10 => format!("({})", self.assignment(ty, size)),
            _ => self.operation(ty, size),
        }
    }

    /// A condition that is seldom true.
    pub(super) fn rarely(&mut self) -> String {
        let periods =
            if self.has_frequent_faults { [5, 13, 61, 257] } else { [61, 257, 1021, 4099] };
        format!("(++ticks % {} == 0)", self.pick(&periods))
    }

    /// `usual`, or now and then a way to get `faulty` instead.
    fn mostly(&mut self, usual: String, faulty: &str) -> String {
        if self.one_in(10) { format!("({} ? {faulty} : {usual})", self.rarely()) } else { usual }
    }

    fn local(&mut self, ty: Type, to_assign: bool) -> Option<String> {
        let fits = self.locals.iter().filter(|it| it.ty == ty && (it.is_assignable || !to_assign));
        self.rng.choice(fits.collect::<Vec<_>>()).map(|local| local.name.clone())
    }

    fn leaf(&mut self, ty: Type) -> String {
        let literal = if self.one_in(4) { self.literal(ty) } else { None };
        literal.or_else(|| self.local(ty, false)).unwrap_or_else(|| global(ty))
    }

    fn literal(&mut self, ty: Type) -> Option<String> {
        let text = match (ty, self.rng.u8(..4)) {
            (Type::Int, 0) => self.pick(&[i32::MIN, i32::MAX, -1, 31, 32, 65535]).to_string(),
            (Type::Int, 1) => self.rng.i32(..).to_string(),
            (Type::Int, _) => self.rng.i32(-4..20).to_string(),
            (Type::Long, 0) => format!("{}L", self.pick(&[i64::MIN, i64::MAX, -1, 1 << 32, 63])),
            (Type::Long, 1) => format!("{}L", self.rng.i64(..)),
            (Type::Long, _) => format!("{}L", self.rng.i64(-4..20)),
            (Type::Double, 0) => {
                self.pick(&["0.0 / 0", "-1.0 / 0", "-0.0", "1e19", "-3e9", "4.9e-324"]).into()
            }
            (Type::Double, _) => format!("{:?}", f64::from(self.rng.i32(-99..999)) / 10.0),
            (Type::Boolean, _) => self.rng.bool().to_string(),
            (Type::Char, _) => self.pick(&["'a'", "'\\0'", "'\\uffff'", "'\\u8000'"]).into(),
            (Type::String, _) => self.pick(&["\"\"", "\"text\"", "\"\\u03c0\""]).into(),
            _ => return None,
        };
        Some(format!("({text})"))
    }

    /// A reference that is about to be dereferenced.
    pub(super) fn receiver(&mut self, ty: Type, size: u32) -> String {
        let usual = self.expression(ty, size);
        self.mostly(usual, "null")
    }

    /// Arrays have at least eight elements.
    fn index(&mut self, size: u32) -> String {
        let (usual, faulty) = (self.expression(Type::Int, size), self.pick(&["-1", "16"]));
        self.mostly(format!("({usual} & 7)"), faulty)
    }

    /// A variable, a field or an element.
    fn place(&mut self, ty: Type, size: u32) -> String {
        let is_in_nodes = ty == Type::Node || Type::PRIMITIVES.contains(&ty);
        let array = Type::ARRAYS.into_iter().find(|it| matches!(it, Type::Array(of) if **of == ty));
        match (self.rng.u8(..16), array) {
            (0..3, Some(array)) => format!("{}[{}]", self.receiver(array, size), self.index(size)),
            (3..6, _) if is_in_nodes => {
                format!("{}.{}", self.receiver(Type::Node, size), ty.field())
            }
            (6, _) if is_in_nodes => {
                let owner = if self.one_in(3) {
                    "Generated".into()
                } else {
                    self.receiver(Type::Node, size)
                };
                format!("{owner}.volatile{}", ty.name())
            }
            (7, _) => global(ty),
            _ => self.local(ty, true).unwrap_or_else(|| global(ty)),
        }
    }

    /// An assignment, a compound one, or an increment, without parentheses.
    pub(super) fn assignment(&mut self, ty: Type, size: u32) -> String {
        let place = self.place(ty, size.min(1));
        match self.rng.u8(..8) {
            0 if Type::NUMBERS.contains(&ty) => format!("{place}{}", self.pick(&["++", "--"])),
            1 if Type::NUMBERS.contains(&ty) => format!("{}{place}", self.pick(&["++", "--"])),
            2 if Type::NUMBERS.contains(&ty) => {
                let (operator, other) = (self.pick(&["+", "-", "*"]), self.pick(&Type::NUMBERS));
                format!("{place} {operator}= {}", self.expression(other, size))
            }
            3..6 if Type::PRIMITIVES.contains(&ty) => {
                let (operator, operand) = self.operator(ty, size);
                format!("{place} {operator}= {operand}")
            }
            _ => format!("{place} = {}", self.expression(ty, size)),
        }
    }

    /// A binary operator that keeps a primitive type, and its right operand.
    fn operator(&mut self, ty: Type, size: u32) -> (&'static str, String) {
        let operator = self.pick(match ty {
            Type::Boolean => &["&", "|", "^"][..],
            Type::Double => &["+", "+", "-", "-", "*", "/", "%"],
            _ => &["+", "+", "-", "*", "/", "%", "&", "|", "^", "^", "<<", ">>", ">>>"],
        });
        let is_shift = operator.starts_with(['<', '>']);
        let ty = if is_shift { self.pick(&[Type::Int, Type::Int, Type::Long]) } else { ty };
        let constant = if self.one_in(3) { self.literal(ty) } else { None };
        let operand = constant.unwrap_or_else(|| self.expression(ty, size));
        if matches!(operator, "/" | "%") && ty != Type::Double {
            return (operator, self.mostly(format!("({operand} | 1)"), "0"));
        }
        (operator, operand)
    }

    pub(super) fn call(&mut self, ty: Type, size: u32) -> Option<String> {
        let affordable = self.budget / self.weight;
        let fits = self.methods.iter().filter(|it| it.result == ty && it.cost <= affordable);
        let method = self.rng.choice(fits.collect::<Vec<_>>())?.clone();
        self.spend(method.cost);
        let (mut target, mut arguments) = (method.name, Vec::new());
        match method.kind {
            Kind::Static => {}
            Kind::Recursive => arguments.push(format!("{} & 3", self.expression(Type::Int, 0))),
            Kind::Virtual => {
                let declared = self.pick(&[Type::Node, Type::Shape]);
                target = format!("{}.{target}", self.receiver(declared, size));
            }
        }
        arguments.extend(method.parameters.iter().map(|&ty| self.expression(ty, size.min(1))));
        Some(format!("{target}({})", arguments.join(", ")))
    }

    /// What only this type has.
    fn operation(&mut self, ty: Type, size: u32) -> String {
        match ty {
            Type::Int | Type::Long | Type::Double | Type::Char => self.number(ty, size),
            Type::Boolean => self.condition(size),
            Type::String => {
                // Not a double, whose digits depend on the JDK's version.
                let part = self.pick(&[Type::Int, Type::Long, Type::Char, Type::Boolean, ty]);
                format!("clip({} + {})", self.expression(ty, size), self.expression(part, size))
            }
            Type::Node if self.one_in(3) => {
                let node = self.expression(ty, size);
                format!("((Node) {})", self.mostly(format!("((Object) {node})"), "\"text\""))
            }
            Type::Node if self.one_in(2) => format!("node({})", self.expression(Type::Int, size)),
            Type::Node => {
                format!(
                    "((Node) new {}({}))",
                    self.pick(&NODES).0,
                    self.expression(Type::Int, size)
                )
            }
            Type::Shape => format!("((Shape) (Object) {})", self.expression(Type::Node, size)),
            Type::Object => {
                // Not a computed string, whose identity Java leaves open.
                let actual = if self.rng.bool() { Type::Node } else { self.pick(&Type::ARRAYS) };
                format!("((Object) {})", self.receiver(actual, size))
            }
            Type::Array(_) if self.one_in(3) => {
                format!("(({}) (Object) {})", ty.name(), self.expression(ty, size))
            }
            Type::Array(&element) => self.new_array(element, size),
        }
    }

    fn new_array(&mut self, element: Type, size: u32) -> String {
        let name = element.name();
        match element {
            Type::Array(_) => format!("(new int[8][{}])", self.length(size)),
            // Storing most nodes in this one is an `ArrayStoreException`.
            Type::Node | Type::Shape if self.one_in(4) => {
                format!("(({name}[]) new A[] {{{}}})", ["new A(1), new C(2)"; 4].join(", "))
            }
            _ if !Type::PRIMITIVES.contains(&element) || self.one_in(3) => {
                let elements: Vec<_> = (0..8).map(|_| self.leaf(element)).collect();
                format!("(new {name}[] {{{}}})", elements.join(", "))
            }
            _ => format!("(new {name}[{}])", self.length(size)),
        }
    }

    fn length(&mut self, size: u32) -> String {
        let usual = format!("8 + ({} & 3)", self.expression(Type::Int, size));
        self.mostly(usual, "-1")
    }

    fn number(&mut self, ty: Type, size: u32) -> String {
        let choice = self.rng.u8(..20);
        if choice < 3 || ty == Type::Char {
            let from = self.pick(&Type::NUMBERS);
            return format!("(({}) {})", ty.name(), self.expression(from, size));
        }
        let a = self.expression(ty, size);
        match (choice, ty) {
            (3, _) => format!("(-{a})"),
            (4, _) => format!("Math.abs({a})"),
            (5, _) => {
                format!("Math.{}({a}, {})", self.pick(&["min", "max"]), self.expression(ty, size))
            }
            (6, Type::Double) => format!("Math.{}({a})", self.pick(&["sqrt", "floor"])),
            // Java lets the last bit of these vary.
            (7, Type::Double) => {
                format!("Math.floor(Math.{}({a}) * 9.7)", self.pick(&["sin", "cos"]))
            }
            (8, Type::Double) => format!("Math.pow((int) {a} % 9, 3)"),
            (6, _) => format!("(~{a})"),
            (7, Type::Int) => {
                let array = self.pick(&Type::ARRAYS);
                format!("({a} + {}.length)", self.receiver(array, size))
            }
            (8, Type::Int) => {
                let method = self.pick(&["length", "hashCode"]);
                format!("({a} + {}.{method}())", self.receiver(Type::String, size))
            }
            (11, Type::Int) => format!("({a} + rehash({}))", self.receiver(Type::Node, size)),
            (9, Type::Int) => format!("((Node) {}).secret({a})", self.receiver(Type::Node, size)),
            (10, Type::Int) => {
                format!("({} ? Lazy{}.value : {a})", self.rarely(), self.rng.usize(..LAZY_CLASSES))
            }
            _ => {
                let (operator, b) = self.operator(ty, size);
                format!("({a} {operator} {b})")
            }
        }
    }

    fn condition(&mut self, size: u32) -> String {
        let (ty, operator) = match self.rng.u8(..12) {
            0 => return format!("(!{})", self.expression(Type::Boolean, size)),
            1 => {
                let classes =
                    ["A", "C", "D", "Shape", "Marked", "int[]", "Object[]", "A[]", "Object"];
                let object = self.operation(Type::Object, size);
                return format!("({object} instanceof {})", self.pick(&classes));
            }
            2 => {
                let node = self.receiver(Type::Node, size);
                return format!("({node} {} null)", self.pick(&["==", "!="]));
            }
            3 => return format!("(({} & 3) == 0)", self.expression(Type::Int, size)),
            7 if self.one_in(3) => {
                let [a, b] = [(); 2].map(|()| self.receiver(Type::String, size));
                return format!("({a} + \"padding\").equals({b} + \"padding\")");
            }
            4 => (Type::Object, self.pick(&["==", "!="])),
            5 | 6 => (Type::Boolean, self.pick(&["&&", "||", "&&", "||", "^", "==", "&", "|"])),
            _ => (self.pick(&Type::NUMBERS), self.pick(&COMPARISONS)),
        };
        format!("({} {operator} {})", self.expression(ty, size), self.expression(ty, size))
    }
}

/// Qualified, since a node's own fields have the same names.
fn global(ty: Type) -> String {
    format!("Generated.{}", ty.field())
}
