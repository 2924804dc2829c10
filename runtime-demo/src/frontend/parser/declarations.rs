//! Files, classes, members and their modifiers.

use super::Parser;
use super::types::LESS;
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::lexer::{Kind, Token};
use crate::frontend::limits;
use crate::frontend::syntax::Modifier::{
    self, Abstract, Default, Final, Native, Override, Private, Protected, Public, Static,
    Synchronized, Volatile,
};
use crate::frontend::syntax::{
    BinaryOp, Class, ConstructorCall, Member, Method, Modifiers, Type, Unit, Variable,
};

/// Pairs of modifiers that no declaration may have together.
const CONFLICTS: &[(Modifier, &[Modifier])] = &[
    (Public, &[Protected, Private]),
    (Protected, &[Private]),
    (Abstract, &[Final, Default, Synchronized, Native]),
    (Default, &[Static, Private]),
    (Final, &[Volatile]),
];

/// Modifiers as they were written, before it is known what they modify.
struct Written<'a>(Vec<(Modifier, Token<'a>)>);

impl Written<'_> {
    /// Checks that the modifiers are among those `allowed` on `what`.
    fn on(&self, what: &str, allowed: &[Modifier]) -> Result<Modifiers> {
        let mut modifiers = Modifiers::default();
        for &(modifier, token) in &self.0 {
            if !allowed.contains(&modifier) {
                bail!(token.span, "`{}` is not allowed on {what}", token.text);
            }
            modifiers = modifiers.with(modifier);
        }
        Ok(modifiers)
    }
}

impl<'a> Parser<'a> {
    pub(super) fn unit(&mut self) -> Result<Unit> {
        let package = self.eat(Kind::Package).then(|| self.path()).transpose()?;
        if package.is_some() {
            self.semicolon()?;
        }
        while self.at(Kind::Import) || self.at(Kind::Semicolon) {
            if self.eat(Kind::Import) {
                self.refuse(Kind::Static, "static imports")?;
                self.path()?;
                if self.eat(Kind::Dot) {
                    self.expect(Kind::Binary(BinaryOp::Mul), "a name or `*`")?;
                }
            }
            self.semicolon()?;
        }
        let mut classes = Vec::new();
        while !self.at(Kind::End) {
            if !self.eat(Kind::Semicolon) {
                let written = self.modifiers()?;
                let modifiers = written.on("a top-level class", &[Public, Abstract, Final])?;
                classes.push(self.class(modifiers)?);
            }
        }
        Ok(Unit { package, classes })
    }

    fn modifiers(&mut self) -> Result<Written<'a>> {
        let mut written: Vec<(Modifier, Token<'a>)> = Vec::new();
        while let Some((modifier, token)) = self.modifier()? {
            for &(earlier, earlier_token) in &written {
                let conflicts = |a, b| CONFLICTS.iter().any(|(x, ys)| *x == a && ys.contains(&b));
                if earlier == modifier {
                    bail!(token.span, "`{}` is repeated", token.text);
                } else if conflicts(earlier, modifier) || conflicts(modifier, earlier) {
                    bail!(token.span, "`{}` conflicts with `{}`", token.text, earlier_token.text);
                }
            }
            written.push((modifier, token));
        }
        Ok(Written(written))
    }

    fn modifier(&mut self) -> Result<Option<(Modifier, Token<'a>)>> {
        let token = self.token_at(0);
        let modifier = match token.kind {
            Kind::Public => Public,
            Kind::Protected => Protected,
            Kind::Private => Private,
            Kind::Static => Static,
            Kind::Final => Final,
            Kind::Abstract => Abstract,
            Kind::Default => Default,
            Kind::Synchronized => Synchronized,
            Kind::Volatile => Volatile,
            Kind::Native if self.is_library => Native,
            Kind::Native | Kind::UnsupportedModifier => {
                return Err(self.unsupported(&format!("`{}` declarations", token.text)));
            }
            Kind::At => {
                self.advance();
                self.refuse(Kind::Interface, "annotation declarations")?;
                let path = self.path()?;
                let span = token.span.to(path.span());
                let names: Vec<&str> = path.0.iter().map(|ident| &*ident.name).collect();
                if !matches!(names[..], ["Override"] | ["java", "lang", "Override"]) {
                    return Err(Error::unsupported(span, "annotations other than `@Override`"));
                }
                return Ok(Some((Override, Token { text: "@Override", span, ..token })));
            }
            _ => return self.refuse_other_kinds_of_class(0).map(|()| None),
        };
        Ok(Some((modifier, self.advance())))
    }

    /// Whether a local or a parameter is `final`.
    pub(super) fn variable_modifiers(&mut self) -> Result<bool> {
        Ok(self.modifiers()?.on("a local variable or a parameter", &[Final])?.has(Final))
    }

    pub(super) fn refuse_other_kinds_of_class(&self, ahead: usize) -> Result<()> {
        let token = self.token_at(ahead);
        let constructs = match (token.text, self.kind_at(ahead + 1), self.kind_at(ahead + 2)) {
            ("enum", ..) => "enums",
            ("record", Kind::Name, Kind::OpenParen | LESS) => "records",
            ("sealed", Kind::Class | Kind::Interface | Kind::Abstract | Kind::Static, _) => {
                "sealed classes"
            }
            ("non", Kind::Binary(BinaryOp::Sub), Kind::Name) => "sealed classes",
            _ => return Ok(()),
        };
        Err(Error::unsupported(token.span, constructs))
    }

    fn class(&mut self, mut modifiers: Modifiers) -> Result<Class> {
        if self.depth >= limits::CLASS_NESTING {
            let limit = limits::CLASS_NESTING;
            bail!(self.span(), "classes are nested too deeply: the limit is {limit} levels");
        }
        let is_interface = self.eat(Kind::Interface);
        if is_interface {
            modifiers = modifiers.with(Abstract);
        } else {
            self.expect(Kind::Class, "`class` or `interface`")?;
        }
        let name = self.ident()?;
        if is_interface && modifiers.has(Final) {
            bail!(name.span, "`final` is not allowed on an interface");
        }
        self.refuse(LESS, "generics")?;
        let extends_class = !is_interface && self.eat(Kind::Extends);
        let superclass = extends_class.then(|| self.class_name()).transpose()?;
        let has_interfaces = self.eat(if is_interface { Kind::Extends } else { Kind::Implements });
        let interfaces = if has_interfaces { self.list(Self::class_name)? } else { Vec::new() };
        if self.at_word("permits") {
            return Err(self.unsupported("sealed classes"));
        }

        let (members, classes) = (Vec::new(), Vec::new());
        let mut class =
            Class { name, modifiers, is_interface, superclass, interfaces, members, classes };
        self.expect(Kind::OpenBrace, "`{`")?;
        while !self.eat(Kind::CloseBrace) {
            if !self.eat(Kind::Semicolon) {
                self.nested(|parser| parser.member_of(&mut class))?;
            }
        }
        Ok(class)
    }

    fn member_of(&mut self, class: &mut Class) -> Result<()> {
        let written = self.modifiers()?;
        let member = match self.kind() {
            Kind::End => return Err(self.unexpected("`}`")),
            LESS => return Err(self.unsupported("generics")),
            Kind::Class | Kind::Interface => return self.nested_class(class, &written),
            Kind::OpenBrace if class.is_interface => {
                bail!(self.span(), "an interface cannot have an initializer block")
            }
            Kind::OpenBrace if written.on("a block", &[Static])?.has(Static) => {
                Member::StaticBlock(self.block()?)
            }
            Kind::OpenBrace => return Err(self.unsupported("instance initializer blocks")),
            Kind::Name if self.kind_at(1) == Kind::OpenParen => {
                if class.is_interface || !self.at_word(&class.name.name) {
                    bail!(self.span(), "this method needs a return type");
                }
                let modifiers = written.on("a constructor", &[Public, Protected, Private])?;
                Member::Method(self.method(modifiers, true, None)?)
            }
            _ => match (!self.eat(Kind::Void)).then(|| self.ty()).transpose()? {
                Some(ty) if self.kind_at(1) != Kind::OpenParen => {
                    return self.fields(class, &written, &ty);
                }
                returns => {
                    let modifiers = self.method_modifiers(class, &written)?;
                    Member::Method(self.method(modifiers, false, returns)?)
                }
            },
        };
        class.members.push(member);
        Ok(())
    }

    fn nested_class(&mut self, outer: &mut Class, written: &Written<'_>) -> Result<()> {
        let allowed = [Public, Protected, Private, Static, Abstract, Final];
        let modifiers = written.on("a class", &allowed)?;
        if !(modifiers.has(Static) || outer.is_interface || self.at(Kind::Interface)) {
            return Err(self.unsupported("inner (non-static) classes"));
        }
        outer.classes.push(self.class(modifiers)?);
        Ok(())
    }

    fn fields(&mut self, class: &mut Class, written: &Written<'_>, ty: &Type) -> Result<()> {
        let modifiers = if class.is_interface {
            written.on("an interface's field", &[Public, Static, Final])?.with(Static).with(Final)
        } else {
            written.on("a field", &[Public, Protected, Private, Static, Final, Volatile])?
        };
        for field in self.declarators(ty, modifiers.has(Final))? {
            if class.is_interface && field.initializer.is_none() {
                bail!(field.name.span, "an interface's field needs an initializer");
            }
            class.members.push(Member::Field(modifiers, field));
        }
        self.semicolon()
    }

    fn method_modifiers(&self, class: &Class, written: &Written<'_>) -> Result<Modifiers> {
        let mut modifiers;
        if class.is_interface {
            let allowed = [Public, Private, Static, Abstract, Default, Override];
            modifiers = written.on("an interface's method", &allowed)?;
            if !modifiers.has(Private) {
                modifiers = modifiers.with(Public);
                if !modifiers.has(Static) && !modifiers.has(Default) {
                    modifiers = modifiers.with(Abstract);
                }
            }
        } else {
            let access = [Public, Protected, Private];
            let others = [Static, Final, Abstract, Synchronized, Native, Override];
            modifiers = written.on("a class's method", &[&access[..], &others].concat())?;
        }
        if modifiers.has(Abstract) && (modifiers.has(Static) || modifiers.has(Private)) {
            bail!(self.span(), "an abstract method cannot be `static` or `private`");
        }
        Ok(modifiers)
    }

    /// A method or a constructor, from its name on.
    fn method(
        &mut self,
        modifiers: Modifiers,
        is_constructor: bool,
        returns: Option<Type>,
    ) -> Result<Method> {
        let name = self.ident()?;
        let parameters = self.parenthesized_list(Self::parameter)?;
        if parameters.len() + usize::from(!modifiers.has(Static)) > limits::PARAMETERS {
            let limit = limits::PARAMETERS;
            bail!(name.span, "`{name}` has too many parameters: the limit is {limit}");
        }
        let returns = returns.map(|ty| self.dimensions(ty)).transpose()?;
        let throws = if self.eat(Kind::Throws) { self.list(Self::class_name)? } else { Vec::new() };

        let (mut chained, mut body) = (None, None);
        if modifiers.has(Abstract) || modifiers.has(Native) {
            if self.at(Kind::OpenBrace) {
                bail!(name.span, "the abstract method `{name}` cannot have a body");
            }
            self.semicolon()?;
        } else if self.at(Kind::Semicolon) {
            bail!(name.span, "`{name}` needs a body, as it is not abstract");
        } else {
            let open = self.expect(Kind::OpenBrace, "`{`")?;
            if is_constructor {
                chained = self.constructor_call()?;
            }
            body = Some(self.rest_of_block(open)?);
        }
        Ok(Method { name, modifiers, is_constructor, returns, parameters, throws, chained, body })
    }

    fn parameter(&mut self) -> Result<Variable> {
        let is_final = self.variable_modifiers()?;
        let ty = self.ty()?;
        self.declarator(ty, is_final)
    }

    fn constructor_call(&mut self) -> Result<Option<ConstructorCall>> {
        if !matches!((self.kind(), self.kind_at(1)), (Kind::This | Kind::Super, Kind::OpenParen)) {
            return Ok(None);
        }
        let Token { kind, span, .. } = self.advance();
        let arguments = self.arguments()?;
        self.semicolon()?;
        Ok(Some(ConstructorCall { is_super: kind == Kind::Super, arguments, span }))
    }
}
