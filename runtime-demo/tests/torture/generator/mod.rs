//! Makes a random, well-typed guest program from a seed.
//!
//! The program is `class Generated implements Runnable`. It folds what it computes, and each
//! exception that it catches, into a hash that it prints as it goes. Java defines all of that, so
//! every correct runtime prints the same.
//!
//! It ends because every loop is counted and a method calls only earlier ones, or itself to a fixed
//! depth. It ends soon because each method has a budget, which loops and calls draw on. Faults come
//! from conditions that are seldom true, so they strike code that is already hot. In one program in
//! three some are frequent, so that their handlers are compiled.

mod expressions;
mod statements;
mod sweeps;

use fastrand::Rng;

/// What every program starts with. The rest is generated in place of its `//` markers.
const TEMPLATE: &str = include_str!("Template.java");

/// The concrete subclasses of `Node`, each with its parent.
const NODES: [(&str, &str); 5] = [("A", "Node"), ("B", "A"), ("C", "B"), ("D", "Node"), ("E", "A")];

/// Classes `Lazy0` and so on. The last one's initializer throws.
const LAZY_CLASSES: usize = 4;

/// Methods that the program's `run` calls, and the statements that each may execute.
const KERNELS: usize = 4;
const KERNEL_BUDGET: usize = 12_000;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Int,
    Long,
    Double,
    Boolean,
    Char,
    String,
    Node,
    Shape,
    Object,
    Array(&'static Type),
}

impl Type {
    const PRIMITIVES: [Self; 5] = [Self::Int, Self::Long, Self::Double, Self::Boolean, Self::Char];
    const NUMBERS: [Self; 4] = [Self::Int, Self::Long, Self::Double, Self::Char];
    const ARRAYS: [Self; 8] = [
        Self::Array(&Self::Int),
        Self::Array(&Self::Long),
        Self::Array(&Self::Double),
        Self::Array(&Self::Boolean),
        Self::Array(&Self::Char),
        Self::Array(&Self::Node),
        Self::Array(&Self::Shape),
        Self::Array(&Self::Array(&Self::Int)),
    ];

    fn name(self) -> String {
        match self {
            Self::Int => "int".into(),
            Self::Long => "long".into(),
            Self::Double => "double".into(),
            Self::Boolean => "boolean".into(),
            Self::Char => "char".into(),
            Self::String => "String".into(),
            Self::Node => "Node".into(),
            Self::Shape => "Shape".into(),
            Self::Object => "Object".into(),
            Self::Array(element) => element.name() + "[]",
        }
    }

    /// The template's static field of this type, and `Node`'s instance field if it has one.
    fn field(self) -> String {
        match self {
            Self::Array(element) => element.field() + "s",
            _ => format!("the{}", self.name()),
        }
    }
}

#[derive(Clone)]
struct Local {
    name: String,
    ty: Type,
    /// False for a loop's counter and a recursion's depth.
    is_assignable: bool,
}

#[derive(Clone)]
struct Method {
    name: String,
    kind: Kind,
    parameters: Vec<Type>,
    result: Type,
    /// The most statements that one call executes.
    cost: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Static,
    /// Static, with a first parameter that counts down.
    Recursive,
    /// Declared by `Shape`, and overridden among the nodes.
    Virtual,
}

/// The method being generated.
struct Generator {
    rng: Rng,
    /// What it may call.
    methods: Vec<Method>,
    result: Type,
    locals: Vec<Local>,
    /// The labels of the enclosing loops.
    loops: Vec<String>,
    /// How often the code being generated runs in one call, at most.
    weight: usize,
    /// Statements that one call may still execute.
    budget: usize,
    names: usize,
    has_frequent_faults: bool,
}

/// The source of the program for `seed`. `rounds` scales how long it runs.
pub fn program(seed: u64, rounds: u32) -> String {
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        methods: Vec::new(),
        result: Type::Int,
        locals: Vec::new(),
        loops: Vec::new(),
        weight: 1,
        budget: 0,
        names: 0,
        has_frequent_faults: seed.is_multiple_of(3),
    };
    let (mut members, mut shape) = (String::new(), String::new());
    let mut overrides = NODES.map(|_| String::new());
    for budget in [1, 1, 1, 2, 2, 3, 4, 6, 10, 20, 40, 100, 300] {
        let method = match generator.rng.u8(..6) {
            0 | 1 if budget <= 10 => generator.virtual_method(budget, &mut shape, &mut overrides),
            2 if budget <= 40 => generator.static_method(Kind::Recursive, budget, &mut members),
            _ => generator.static_method(Kind::Static, budget, &mut members),
        };
        generator.methods.push(method);
    }
    for ((name, parent), methods) in NODES.iter().zip(overrides) {
        let modifier = if *name == "D" { "final " } else { "" };
        members += &format!(
            "static {modifier}class {name} extends {parent} {{\n\
             {name}(int n) {{ super(n + '{name}'); }}\n{methods}}}\n"
        );
    }
    let mut calls = String::new();
    for kernel in 0..KERNELS {
        members += &generator.kernel(kernel);
        calls += &format!("case {kernel}: mix(kernel{kernel}(round)); break;\n");
    }
    let body = TEMPLATE
        .replace("// shape", &shape)
        .replace("// members", &members)
        .replace("// kernels", &calls)
        .replace("KERNELS", &KERNELS.to_string())
        .replace("ROUNDS", &rounds.to_string());
    format!("package seed{seed};\n\n{body}")
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn any_type(&mut self) -> Type {
        match self.rng.u8(..10) {
            0..3 => Type::Int,
            3..7 => self.pick(&Type::PRIMITIVES),
            7 => self.pick(&Type::ARRAYS),
            _ => self.pick(&[Type::Node, Type::Node, Type::Shape, Type::Object, Type::String]),
        }
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn declare(&mut self, ty: Type, is_assignable: bool) -> String {
        let name = self.fresh("v");
        self.locals.push(Local { name: name.clone(), ty, is_assignable });
        name
    }

    /// Pays for running `cost` statements here, if the budget allows.
    fn spend(&mut self, cost: usize) -> bool {
        let left = self.budget.checked_sub(cost * self.weight);
        left.inspect(|&left| self.budget = left).is_some()
    }

    fn signature(&mut self, kind: Kind, cost: usize) -> Method {
        let most = if self.one_in(8) { 12 } else { 3 };
        let parameters = (0..self.rng.usize(..=most)).map(|_| self.any_type()).collect();
        Method { name: self.fresh("m"), kind, parameters, result: self.any_type(), cost }
    }

    /// Starts on a body, with an empty scope.
    fn begin(&mut self, result: Type, budget: usize) {
        (self.result, self.budget) = (result, budget);
        self.locals.clear();
    }

    /// `method` from its result type on. `this` is the receiver's type.
    fn define(&mut self, method: &Method, budget: usize, this: Option<Type>) -> String {
        self.begin(method.result, budget - 1);
        self.locals.extend(this.map(|ty| Local { name: "this".into(), ty, is_assignable: false }));
        let depth = (method.kind == Kind::Recursive).then(|| self.declare(Type::Int, false));
        let mut parameters: Vec<_> = depth.iter().map(|name| format!("int {name}")).collect();
        for &ty in &method.parameters {
            parameters.push(format!("{} {}", ty.name(), self.declare(ty, true)));
        }
        let mut body = self.statements(2);
        if let Some(depth) = depth {
            let mut arguments = vec![format!("{depth} - 1")];
            arguments.extend(method.parameters.iter().map(|&ty| self.expression(ty, 1)));
            body += &format!("if ({depth} > 0) mix({}({}));\n", method.name, arguments.join(", "));
        }
        let size = self.rng.u32(..3);
        let result = self.expression(method.result, size);
        let head = format!("{} {}({})", method.result.name(), method.name, parameters.join(", "));
        format!("{head} {{\n{body}return {result};\n}}\n")
    }

    fn synchronized(&mut self) -> &'static str {
        if self.one_in(8) { "synchronized " } else { "" }
    }

    fn static_method(&mut self, kind: Kind, budget: usize, members: &mut String) -> Method {
        let method = self.signature(kind, budget * if kind == Kind::Recursive { 4 } else { 1 });
        *members +=
            &format!("static {}{}", self.synchronized(), self.define(&method, budget, None));
        method
    }

    fn virtual_method(
        &mut self,
        budget: usize,
        shape: &mut String,
        overrides: &mut [String],
    ) -> Method {
        let method = self.signature(Kind::Virtual, budget);
        *shape += &format!("default {}", self.define(&method, budget, Some(Type::Shape)));
        let odds = self.pick(&[1, 2, 5]);
        for class in overrides {
            if self.one_in(odds) {
                let definition = self.define(&method, budget, Some(Type::Node));
                *class += &format!("public {}{definition}", self.synchronized());
            }
        }
        method
    }

    /// A method with many live variables around a loop that is hot enough for OSR.
    fn kernel(&mut self, number: usize) -> String {
        self.begin(Type::Long, KERNEL_BUDGET);
        let round = self.declare(Type::Int, true);
        let most = self.pick(&[6, 12, 45]);
        let mut body: String = (0..self.rng.usize(3..most)).map(|_| self.declaration()).collect();
        let turns = self.pick(&[12, 60, 300, 300]);
        if self.one_in(3) {
            body += &self.tight_loop();
        }
        for _ in 0..self.rng.u8(..4) {
            body += &self.sweep();
        }
        let spare = self.budget / 16;
        self.budget -= spare;
        body += &self.counted_loop(turns, 4);
        self.budget += spare;
        if self.one_in(2) {
            body += &self.tight_loop();
        }
        body += &self.observe(0);
        format!("static long kernel{number}(int {round}) {{\n{body}return {round};\n}}\n")
    }
}
