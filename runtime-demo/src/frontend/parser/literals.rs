//! The values of number, character and string tokens.

use crate::frontend::constant::Constant;
use crate::frontend::diagnostic::{Error, Result, bail};
use crate::frontend::lexer::{Token, unicode_escape};

/// `follows_minus` admits the two decimal literals that exist only to be negated.
pub(super) fn number(token: Token<'_>, follows_minus: bool) -> Result<Constant> {
    let text = token.text.to_ascii_lowercase();
    let is_hex = text.starts_with("0x");
    if is_hex && text.contains('p') {
        return Err(Error::unsupported(token.span, "hexadecimal doubles"));
    }
    if !is_hex && text.contains(['.', 'e', 'd', 'f']) {
        return double(token, &text);
    }

    let (text, is_long) = text.strip_suffix('l').map_or((&*text, false), |text| (text, true));
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x', ..] => (16, &text[2..]),
        [b'0', b'b', ..] => (2, &text[2..]),
        [b'0', _, ..] => (8, text),
        _ => (10, text),
    };
    let digits = without_underscores(digits, radix)
        .filter(|digits| !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)))
        .ok_or_else(|| malformed(token))?;
    let unsigned_max = if is_long { u64::MAX } else { u32::MAX.into() };
    let max = if radix == 10 { unsigned_max / 2 + u64::from(follows_minus) } else { unsigned_max };
    match u64::from_str_radix(&digits, radix) {
        Ok(value) if value <= max && is_long => Ok(Constant::Long(value as i64)),
        Ok(value) if value <= max => Ok(Constant::Int(value as i32)),
        _ if is_long => bail!(token.span, "this number is too large for a `long`"),
        _ => bail!(token.span, "this number is too large for an `int`"),
    }
}

fn double(token: Token<'_>, text: &str) -> Result<Constant> {
    let digits = without_underscores(text.strip_suffix(['d', 'f']).unwrap_or(text), 10)
        .ok_or_else(|| malformed(token))?;
    let value: f64 = digits.parse().map_err(|_| malformed(token))?;
    if text.ends_with('f') {
        return Err(Error::unsupported(token.span, "`float` values"));
    }
    if value.is_infinite() {
        bail!(token.span, "this number is too large for a `double`");
    }
    if value == 0.0 && digits.bytes().take_while(|&byte| byte != b'e').any(|byte| byte > b'0') {
        bail!(token.span, "this number is too small for a `double`");
    }
    Ok(Constant::Double(value))
}

/// Removes underscores, which may stand only between digits.
fn without_underscores(text: &str, radix: u32) -> Option<String> {
    let joins = |byte: u8| byte == b'_' || char::from(byte).is_digit(radix);
    let stray = |pair: &[u8]| pair.contains(&b'_') && !(joins(pair[0]) && joins(pair[1]));
    let misplaced = text.starts_with('_') || text.ends_with('_');
    (!misplaced && !text.as_bytes().windows(2).any(stray)).then(|| text.replace('_', ""))
}

fn malformed(token: Token<'_>) -> Error {
    Error::new(token.span, "this number is malformed")
}

pub(super) fn character(token: Token<'_>) -> Result<Constant> {
    match *units(token)? {
        [unit] => Ok(Constant::Char(unit)),
        _ => bail!(token.span, "a character literal must hold exactly one UTF-16 unit"),
    }
}

pub(super) fn string(token: Token<'_>) -> Result<Constant> {
    Constant::string(units(token)?, token.span)
}

/// The text between a token's quotes, with its escapes replaced.
fn units(token: Token<'_>) -> Result<Vec<u16>> {
    let mut rest = &token.text[1..token.text.len() - 1];
    let mut units = Vec::with_capacity(rest.len());
    while let Some(at) = rest.find('\\') {
        units.extend(rest[..at].encode_utf16());
        let Some((unit, length)) = escape(&rest[at..]) else {
            let escape: String = rest[at..].chars().take(2).collect();
            bail!(token.span, "`{escape}` is not an escape sequence");
        };
        units.push(unit);
        rest = &rest[at + length..];
    }
    units.extend(rest.encode_utf16());
    Ok(units)
}

/// The value and the length of the escape at the start of `text`.
fn escape(text: &str) -> Option<(u16, usize)> {
    let byte = match *text.as_bytes().get(1)? {
        b'b' => 8,
        b't' => b'\t',
        b'n' => b'\n',
        b'f' => 12,
        b'r' => b'\r',
        b's' => b' ',
        quoted @ (b'"' | b'\'' | b'\\') => quoted,
        b'u' => return unicode_escape(text).filter(|(unit, _)| (0xd800..0xe000).contains(unit)),
        first @ b'0'..=b'7' => {
            let digits = text.bytes().skip(1).take(if first <= b'3' { 3 } else { 2 });
            let end = 1 + digits.take_while(|byte| (b'0'..=b'7').contains(byte)).count();
            return Some((u16::from_str_radix(&text[1..end], 8).ok()?, end));
        }
        _ => return None,
    };
    Some((byte.into(), 2))
}
